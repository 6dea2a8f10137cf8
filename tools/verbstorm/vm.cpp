#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "sim/guest/guest.hpp"
#include "sim/host/system.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

struct VmSettings {
  std::vector<std::string> command;
  host::GuestOptions guest;
};

int run(const VmSettings& settings) {
  if (!host::inside_guest()) return host::run_in_guest(settings.command, settings.guest);
  if (!settings.guest.kernel.empty() || settings.guest.deadline) {
    throw BadInput("already in the guest, where --kernel and --timeout cannot be given");
  }
  ::execvp(settings.command[0].c_str(), host::c_strings(settings.command).data());
  host::fail_to("run " + settings.command[0]);
}

void define_vm(cli::Command& command) {
  auto& settings = command.make<VmSettings>();
  command.repeated_option("--out", "DIR", "A folder that the command may write to; all others are read-only",
                          [&](const std::string& folder) { settings.guest.writable.emplace_back(folder); });
  command.option("--kernel", "DIR", "Boot this kernel build instead of Debian's",
                 [&](const std::string& folder) { settings.guest.kernel = folder; });
  command.option("--timeout", "TIME", "Give up, with exit status 3, if the command takes longer",
                 [&](const std::string& time) { settings.guest.deadline = parse_duration(time); });
  command.positionals("COMMAND", "The command and its arguments, after --", settings.command,
                      cli::Command::Need::required);
  command.example(
      "verbstorm vm -- ibv_devinfo\n"
      "verbstorm vm --out logs -- sh -c './my-test $VERBSTORM_RXE_ADDR > logs/rxe.txt'");
  command.action([&] { return run(settings); });
}

const Subcommand vm_command("vm", "Run a command in a guest that has real rxe and siw devices", define_vm);

}  // namespace
}  // namespace verbstorm::tools
