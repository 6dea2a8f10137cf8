#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace verbstorm::blk {

// One line on standard error, from any thread.
void say(std::string_view message);

// A line that rewrites itself on standard error, if that is a terminal and the transfer has taken a while.
class Progress {
 public:
  explicit Progress(std::optional<std::uint64_t> total) : total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::uint64_t done) const;

 private:
  std::optional<std::uint64_t> total_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace verbstorm::blk
