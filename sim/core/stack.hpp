#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace verbstorm {

// Return addresses, innermost first. Cheap to keep; symbolise() is the slow part.
struct RawStack {
  std::array<void*, 24> addresses{};
  std::uint8_t depth = 0;
};

struct Frame {
  std::string function;
  std::string file;  // Empty without debug information.
  int line = 0;
  std::string module;
  std::uint64_t offset = 0;  // Within the module. In the kernel, within the function.
  enum class Home : std::uint8_t { process, module_under_test, rest_of_kernel };
  Home home = Home::process;
};

// The caller's stack. If `from` is one of its return addresses, the frames inside that one are left out.
RawStack capture_stack(const void* from = nullptr);

// Resolves addresses of this process, inlined calls included. It reads local files only.
std::vector<Frame> symbolise(const RawStack& stack);

// "rtrs/client/connection.cpp:88" or "rping+0x3f10".
std::string location(const Frame& frame);

// The innermost frame that is the program's own: not the bench, the C or C++ library, or a sanitizer.
// Null if there is none.
const Frame* culprit(const std::vector<Frame>& frames);

}  // namespace verbstorm
