#include "sim/targets/kernel/control.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>

#include "sim/guest/channel.hpp"
#include "sim/host/process.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::kernel {

void enter_tree(const std::filesystem::path& tree, JournalReader reader) {
  if (!std::filesystem::is_symlink(host::guest_marker))
    throw CannotRun("modules are loaded only in the guest, never on the host");
  // modprobe splits this at spaces, which the cache's name may have.
  const std::filesystem::path link = "/run/verbstorm/tree";
  if (!is_symlink(link)) create_directory_symlink(tree, link);
  ::setenv("MODPROBE_OPTIONS", ("-C /dev/null -d " + link.string()).c_str(), 1);
  const host::Descriptor errors = host::memory_file();
  const std::vector<std::string> command{host::find_program("modprobe"), "verbstorm",
                                         reader == JournalReader::host ? "buffered=0" : "buffered=1"};
  if (host::Child(command, {.errors = errors.get()}, SIGKILL).wait() != 0)
    throw RigBroke("the guest cannot load verbstorm.ko: " + host::read_all(errors.get()));
}

Control::Control()
    : file_(host::checked(::open("/proc/verbstorm/control", O_RDWR | O_CLOEXEC), "reach verbstorm.ko")) {}

void Control::begin_run(int time_scale, Network& network, int paths) const {
  tell(fmt::format("reset {}", time_scale));
  for (int path = 0; path < paths; ++path) {
    for (const Side side : {Side::client, Side::server})
      tell(fmt::format("place {} {} {}", network.device({path, side}), static_cast<int>(side), path));
    tell(fmt::format("place {} 0 {}", network.address({path, Side::server}), path));
  }
}

void Control::arm(const Fault& fault) const {
  say("armed", {to_string(fault)});
  tell(arming_line(fault));
}

void Control::tell(std::string_view line) const {
  if (::write(file_.get(), line.data(), line.size()) < 0)
    host::fail_to(fmt::format("tell verbstorm.ko \"{}\"", line));
}

void Control::say(std::string_view kind, const std::vector<std::string>& fields) const {
  std::string line = fmt::format("say {}", kind);
  for (std::string field : fields) {
    std::ranges::replace_if(
        field, [](char letter) { return letter == '\t' || letter == '\n' || letter == '\0'; }, ' ');
    line += '\t' + field;
  }
  tell(line);
}

Control::Counts Control::counts() const {
  std::array<char, 64> line{};
  host::checked(::pread(file_.get(), line.data(), line.size() - 1, 0), "ask verbstorm.ko");
  Counts counts;
  std::istringstream(line.data()) >> counts.fired >> counts.harmful >> counts.held >> counts.awaiting_peer >>
      counts.fired_set;
  return counts;
}

}  // namespace verbstorm::kernel
