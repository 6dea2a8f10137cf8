#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sim/faults/fault.hpp"
#include "sim/targets/kernel/module/protocol.h"

// The places in a kernel module at which a fault can strike, by the numbers that module/protocol.h gives
// them.
namespace verbstorm::kernel {

struct PointInfo {
  std::string_view name;
  std::string_view alias;  // In rdma-core.
  vs_sort sort = VS_CONTROL;
  int usual_error = 0;  // 0 if it cannot fail.
};

// The calls and completions, and then the CM events.
std::span<const PointInfo> all_points();

using PointSet = std::uint64_t;
// A name of rdma-core's stands for all the kernel's calls that do the same, and "any" for every call that is
// not frequent. Empty if the word names nothing.
PointSet find_points(std::string_view word);

}  // namespace verbstorm::kernel
