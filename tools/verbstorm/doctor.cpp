#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/guest/image.hpp"
#include "sim/guest/qemu.hpp"
#include "sim/host/process.hpp"
#include "sim/host/system.hpp"
#include "sim/net/devices.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

// A check returns what it found, or throws a Failure that says what is missing and how to get it.
struct Check {
  const char* subject;
  std::string (*examine)();
  bool needed_for_guest;
};

std::string simulator() {
  return "run, sweep, fuzz and replay need nothing more";
}

std::string qemu() {
  host::agent_program();
  return host::qemu_program();
}

std::string guest_kernel() {
  const std::string setup = data_folder() / "guest-setup";
  try {
    if (const auto image = host::find_image()) {
      return fmt::format("Linux {} in {}", host::read_setting(*image / "version"), image->string());
    }
  } catch (const RigBroke& damage) {
    throw CannotRun(
        fmt::format("{}; the next use of the guest prepares it again, as does {}", damage.what(), setup));
  }
  host::check_image_prerequisites();
  return fmt::format("not prepared yet; the first use of the guest does that, as does {}", setup);
}

std::string guest_programs() {
  if (host::find_program("modprobe").empty()) throw CannotRun("modprobe is missing: install kmod");
  for (const char* provider : {"rxe", "siw"}) {
    if (!std::filesystem::exists(fmt::format("/etc/libibverbs.d/{}.driver", provider))) {
      throw CannotRun(fmt::format("libibverbs has no {} provider: install ibverbs-providers", provider));
    }
  }
  return "libibverbs has rxe and siw, and modprobe is there";
}

std::string acceleration() {
  if (host::accelerators().front() == host::Accelerator::kvm) return "KVM";
  const std::string obstacle = host::why_not_kvm();
  return fmt::format("software emulation ({})", obstacle.empty() ? "VERBSTORM_ACCEL is tcg" : obstacle);
}

std::string own_devices() {
  std::vector<std::string> names;
  for (const host::Device& device : host::list_devices()) names.push_back(device.name);
  if (names.empty()) throw CannotRun("none; only --host needs them, and run --host makes its own, as root");
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string locked_memory() {
  constexpr rlim_t enough = 256 << 20;
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (::geteuid() == 0 || limit.rlim_cur == RLIM_INFINITY) return "unlimited";
  if (limit.rlim_cur >= enough) return fmt::format("{} MiB", limit.rlim_cur >> 20);
  throw CannotRun(
      fmt::format("{} KiB; only --host may need more: ulimit -l unlimited", limit.rlim_cur >> 10));
}

constexpr Check checks[] = {
    {"simulator", simulator, false},         {"QEMU", qemu, true},
    {"guest kernel", guest_kernel, true},    {"guest tools", guest_programs, true},
    {"guest speed", acceleration, true},     {"own devices", own_devices, false},
    {"locked memory", locked_memory, false},
};

int run() {
  bool has_guest = true;
  for (const Check& check : checks) {
    try {
      fmt::print("{:<8} {:<14} {}\n", "ok", check.subject, check.examine());
    } catch (const Failure& failure) {
      fmt::print("{:<8} {:<14} {}\n", check.needed_for_guest ? "MISSING" : "note", check.subject,
                 failure.what());
      has_guest = has_guest && !check.needed_for_guest;
    }
  }
  fmt::print("\n{}\n", has_guest ? "This machine can run the simulator and the guest."
                                 : "This machine can run the simulator, but not yet the guest.");
  return static_cast<int>(has_guest ? ExitStatus::passed : ExitStatus::cannot_run);
}

void define_doctor(cli::Command& command) {
  command.example("verbstorm doctor || echo 'only the simulator works here'");
  command.action(run);
}

const Subcommand doctor_command("doctor", "Say what this machine can run, and how to get what it lacks",
                                define_doctor);

}  // namespace
}  // namespace verbstorm::tools
