#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sim/core/network.hpp"
#include "sim/host/descriptor.hpp"
#include "sim/targets/kernel/fault.hpp"

namespace verbstorm::kernel {

// Loads verbstorm.ko from a tree of the script kernel-modules, and has modprobe use that tree from now on.
// Throws CannotRun outside the guest.
enum class JournalReader : std::uint8_t { host, guest_too };
void enter_tree(const std::filesystem::path& tree, JournalReader reader);

// The way to verbstorm.ko from inside the guest. Any thread may use it. Throws RigBroke.
class Control {
 public:
  Control();

  // Forgets the last run. Calls on the network's devices and addresses get their side and path.
  void begin_run(int time_scale, Network& network, int paths) const;
  void arm(const Fault& fault) const;
  void tell(std::string_view line) const;
  // A record for the journal.
  void say(std::string_view kind, const std::vector<std::string>& fields = {}) const;

  struct Counts {
    int fired = 0;
    int harmful = 0;
    int held = 0;
    int awaiting_peer = 0;
    std::uint64_t fired_set = 0;  // A bit for each fault, in order of arming.
  };
  [[nodiscard]] Counts counts() const;

 private:
  host::Descriptor file_;
};

}  // namespace verbstorm::kernel
