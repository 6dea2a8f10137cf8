#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/host/descriptor.hpp"

namespace verbstorm::host {

// A warning, an oops, or a report of one of the kernel's own checkers.
struct KernelComplaint {
  std::string headline;            // "WARNING: CPU: 0 PID: 7 at drivers/infiniband/..."
  std::vector<std::string> lines;  // The headline and what followed it.
};

// Watches the kernel's log from the moment it is made. Throws CannotRun if the log may not be read.
class KernelLog {
 public:
  KernelLog();

  // What the kernel has logged since the last call, or at first since this object was made.
  std::vector<std::string> read();
  // The same as the kernel gives it: "priority,number,microseconds,flags;text", and a newline after each.
  std::string read_records();
  std::optional<KernelComplaint> complaint() { return find_complaint(read()); }

  static bool is_headline(std::string_view line);
  static std::optional<KernelComplaint> find_complaint(const std::vector<std::string>& lines);

 private:
  Descriptor log_;
};

}  // namespace verbstorm::host
