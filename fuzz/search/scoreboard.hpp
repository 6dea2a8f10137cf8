#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "fuzz/search/tally.hpp"
#include "sim/core/failure.hpp"
#include "sim/core/types.hpp"

namespace verbstorm::fuzz {

// Text that can live in shared memory. What does not fit is cut off.
template <std::size_t capacity>
class ShortText {
 public:
  void operator=(std::string_view text) { size_ = text.copy(bytes_.data(), capacity); }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), std::min(size_, capacity)}; }

 private:
  std::size_t size_;
  std::array<char, capacity> bytes_;
};

// What one worker, and those that take its place, tell their supervisor. It lies in shared memory, where all
// zero is its initial state, and so survives the worker however that dies.
struct alignas(64) Scoreboard {
  // The worker's own.
  void count(std::string_view category, std::string_view what);
  // The supervisor's.
  [[nodiscard]] Tally tally() const;

  std::atomic<std::uint64_t> index;  // Of the case under way.
  std::atomic<Time> deadline;        // For that case, by the steady clock; zero between cases.
  std::atomic<std::uint64_t> runs;
  std::atomic<std::uint64_t> faults_fired;
  std::atomic<std::uint64_t> trace_digest;

  // Why the worker ended. These are read after its death.
  enum class End : std::uint8_t { unexplained, out_of_cases, finding, failure } end;
  ExitStatus status;
  ShortText<64> kind;
  ShortText<1024> message;
  std::uint64_t site;

 private:
  struct Entry {
    std::atomic<std::uint64_t> count;  // The names are written before it leaves zero.
    std::uint64_t hash;
    ShortText<16> category;
    ShortText<80> what;
  };
  std::array<Entry, 2048> entries_;
};

}  // namespace verbstorm::fuzz
