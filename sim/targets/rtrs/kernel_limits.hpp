#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

struct KernelRefusal {
  std::string_view section;  // The top-level key at fault,
  std::string_view key;      // and the setting in it, if it is one.
  std::string message;
};

// Gives a side that is the kernel's the kernel's fixed timers, so that time bounds allow for them. Returns
// the first thing in the scenario that cannot be done with the kernel as a peer.
std::optional<KernelRefusal> fit_to_kernel(Scenario& scenario);

// A fault with no side is for this project's stack, if that is on either.
bool is_for_kernel(const faults::Fault& fault, const Scenario& scenario);
bool has_kernel_faults(const Scenario& scenario);

// Those of the kernel's RTRS and RNBD.
std::vector<std::string> kernel_modules();
// Those of them that these scenarios load.
std::vector<std::string> kernel_modules(std::span<const Scenario> scenarios);

}  // namespace verbstorm::scenario
