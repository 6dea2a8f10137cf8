#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "sim/core/types.hpp"

// What `verbstorm exec` shares with the processes of the program that it runs: a folder holding the faults,
// a journal for each process, and a board that all of them map.
namespace verbstorm::exec {

inline constexpr const char* folder_variable = "VERBSTORM_EXEC_FOLDER";
inline constexpr std::string_view preload_name = "libverbstorm-preload.so";

// One process that has called rdma-core. The process writes, and the launcher reads.
struct Slot {
  std::atomic<pid_t> pid;  // Set last.
  std::array<char, 64> program;
  std::uint32_t number;  // Among the processes of that program, from 1.
  std::atomic<std::uint64_t> progress;
  std::atomic<bool> harmed;      // A fault did more to it than delay it.
  std::atomic<bool> destroying;  // It is in a call that waits for acks,
  std::atomic<bool> stuck;       // and has been for so long that they are not coming.
  std::atomic<bool> explained;
  std::atomic<bool> exiting;
  std::atomic<int> exit_status;
  std::atomic<int> fatal_signal;

  [[nodiscard]] std::string name() const;  // "rping[2]"
};

struct Board {
  static constexpr std::size_t capacity = 4096;

  Duration start;  // On the monotonic clock.
  std::uint32_t visits_per_point;
  std::atomic<bool> explain_hang;  // The launcher is about to end the processes, and asks what they wait for.
  std::atomic<bool> program_ended;
  std::atomic<int> wait_status;
  std::atomic<int> exec_error;
  std::atomic<std::uint32_t> count;
  std::array<Slot, capacity> slots;

  [[nodiscard]] Time now() const;
};

// The folder's files.
std::filesystem::path board_file(const std::filesystem::path& folder);
std::filesystem::path faults_file(const std::filesystem::path& folder);  // One fault on each line.
std::filesystem::path journal_file(const std::filesystem::path& folder, std::size_t slot);

// Makes the board if it is not there. These two throw RigBroke.
Board* map_board(const std::filesystem::path& folder);
std::size_t claim_slot(const std::filesystem::path& folder, Board& board, std::string_view program);
void unmap_board(Board* board);

// Whether a fault's `process` selects this one: "rping", "rping[2]", or "rping -s", which asks for each of
// those words among the arguments.
bool selects(std::string_view selector, const Slot& slot, std::string_view arguments);

// The keys of a journal's facts.
inline constexpr std::string_view device_fact = "device";
inline constexpr std::string_view visits_fact = "visits";  // faults::Visit values, as bytes.

}  // namespace verbstorm::exec
