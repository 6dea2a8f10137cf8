#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

// The simulator's shim defines this. It returns a negated errno.
extern "C" [[gnu::weak, gnu::visibility("default")]] std::int64_t verbstorm_untrapped_call(
    std::int64_t number, std::int64_t first, std::int64_t second, std::int64_t third, std::int64_t fourth);

namespace verbstorm {

// A system call for the bench's own bookkeeping in somebody's program, which must not wait. As syscall(), but
// it goes straight to the kernel where the simulator would trap it: there are more of these than the program
// makes itself.
template <typename First, typename Second, typename Third = int, typename Fourth = int>
std::int64_t own_call(std::int64_t number, First first, Second second, Third third = 0, Fourth fourth = 0) {
  const auto word = [](auto value) {
    return (std::int64_t)value;  // NOLINT(google-readability-casting): a pointer or a number.
  };
  if (verbstorm_untrapped_call == nullptr)
    return ::syscall(number, word(first), word(second), word(third), word(fourth));
  const std::int64_t result =
      verbstorm_untrapped_call(number, word(first), word(second), word(third), word(fourth));
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace verbstorm
