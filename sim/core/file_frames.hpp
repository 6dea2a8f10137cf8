#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "sim/core/stack.hpp"

namespace verbstorm {

// Resolves frames that hold only a module and an offset, such as another process's, from the modules' files.
std::vector<Frame> symbolise_from_files(const std::vector<Frame>& bare);

// The same for another process's addresses, given its /proc/PID/maps or a copy of that.
std::vector<Frame> symbolise_from_maps(const std::string& maps, const RawStack& stack);

// The frames at `offset` into a function of a kernel module's file, innermost first. Two static functions of
// one name differ in `size`. None if the file has no such function, or no lines.
std::vector<Frame> symbolise_in_module(const std::string& file, std::string_view function, std::uint64_t size,
                                       std::uint64_t offset);

// The stack of a stopped thread of another process. Empty if it may not be traced.
RawStack stack_of_thread(pid_t thread);

}  // namespace verbstorm
