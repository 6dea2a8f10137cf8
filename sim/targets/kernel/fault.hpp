#pragma once

#include <string>
#include <vector>

#include "sim/faults/fault.hpp"

// A fault in a kernel module. It has the grammar of any other, with the kernel's points, three more keys to
// select by, and two more actions. Printing one and parsing the text gives the same fault.
namespace verbstorm::kernel {

inline constexpr std::string_view timeout_word = "timeout";

struct Fault {
  std::string at;
  // An empty one selects all.
  std::string module;
  std::string function;  // The caller, or the handler that gets the event or completion.
  std::string step;
  // The side, path, nth, since and action. Its own points only stand in for `at` and `until`.
  faults::Fault common;
  std::string until;    // Of a hold: a point, or `timeout_word`.
  bool signal = false;  // In place of the action.
  bool operator==(const Fault&) const = default;
};

// These throw faults::BadFault.
Fault parse_fault(const faults::Fields& fields);
Fault parse_fault(std::string_view spec);

std::string to_string(const Fault& fault);
// For a story: "fault: fails with ENOMEM".
std::string effect_of(const Fault& fault);
// The line for /proc/verbstorm/control.
std::string arming_line(const Fault& fault);

// As the kernel spells it: with underscores for hyphens.
std::string module_name(std::string_view word);

}  // namespace verbstorm::kernel
