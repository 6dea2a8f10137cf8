#pragma once

#include <span>

#include "sim/core/result.hpp"
#include "sim/targets/kernel/frames.hpp"

namespace verbstorm::kernel {

// An oops, a warning or a report of the heap's checker, from the log's lines. The first is its headline. The
// finding has its task and its call trace, and no time yet.
Finding read_complaint(std::span<const std::string> lines, Sources& sources);

// When one emulated CPU patches code that the other is running, QEMU can panic the guest.
bool is_emulators_fault(const Finding& finding);

}  // namespace verbstorm::kernel
