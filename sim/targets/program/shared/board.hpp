#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "sim/core/ops.hpp"
#include "sim/core/stack.hpp"
#include "sim/core/types.hpp"

// What `verbstorm exec` shares with the processes of the program that it runs: a folder holding the faults,
// a journal for each process, and a board that all of them map.
namespace verbstorm::exec {

inline constexpr const char* folder_variable = "VERBSTORM_EXEC_FOLDER";
// Its file's name goes on with ".so", or with "-testing.so" for the one that has the GoogleTest fixture too.
inline constexpr std::string_view preload_name = "libverbstorm-preload";

// A call in which a thread may be asleep.
struct WaitingCall {
  std::atomic<TaskId> task;  // 0 if the entry is free. Set last.
  std::atomic<Op> op;
  std::atomic<Time> since;
};

// One process that has called rdma-core. The process writes, and the launcher reads. The process has no
// thread to answer questions with, so what the launcher may need is kept up to date here, or in the journal.
struct ProcessRecord {
  std::atomic<pid_t> pid;  // Set last.
  pid_t parent;
  std::array<char, 64> program;
  std::uint32_t number;  // Among the processes of that program, from 1.
  std::atomic<std::uint64_t> progress;
  std::atomic<bool> delaying;       // A fault is holding something back.
  std::atomic<bool> delayed;        // One has.
  std::atomic<bool> harmed;         // A fault did more to it than delay it.
  std::atomic<bool> stalled;        // Its last `stalls_fact` is not empty.
  std::atomic<bool> disconnecting;  // It has sent a disconnect that the kernel has yet to end.
  std::atomic<bool> send_pending;   // No send has completed since it last posted one.
  std::atomic<bool> aimed_at;       // Board::aim selects it.
  std::atomic<bool> listens;        // Or it has done.
  std::atomic<bool> crashed_by_fault;
  std::atomic<std::uint32_t> outage;         // A fault's number from 1, until the launcher has begun it.
  std::atomic<std::uint32_t> events_ready;   // CM events that faults have made, or let go.
  std::array<std::atomic<bool>, 256> armed;  // For each of its first CQs, by number.
  std::atomic<int> journal_error;
  std::atomic<bool> exiting;
  std::atomic<bool> main_returned;
  std::atomic<int> exit_status;
  std::array<WaitingCall, 32> waiting;

  std::atomic<int> fatal_signal;
  std::atomic<bool> in_sanitizer_report;
  std::atomic<int> handled_signal;  // The last such signal that went to a handler of the program's.
  std::atomic<bool> in_own_handler;
  std::atomic<bool> crash_described;  // By these, and by its maps_file().
  bool null_access;
  TaskId crashed_task;
  RawStack crash_stack;

  [[nodiscard]] std::string name() const;  // "rping[2]"
  [[nodiscard]] bool awaits_disconnect() const;
  // When its oldest call began that waits for acks; `never` if it is in none.
  [[nodiscard]] Time destroying_since() const;
};

bool may_wait_for_ack(Op op);

// A signal that a process of the test sent, or that one died of.
struct SignalRecord {
  pid_t sender;  // 0 for a death.
  pid_t target;  // 0 for a group, or if it is not known. For a death, minus its parent's id if only that is.
  int signal;
};
inline constexpr SignalRecord end_of_run{};

struct Board {
  static constexpr std::size_t capacity = 4096;

  Duration start;  // On the monotonic clock.
  std::uint32_t visits_per_point;
  bool keeps_origins;              // Each `made_fact` has its stack.
  std::array<char, 256> aim;       // Selects processes, as a fault's `process` does.
  std::atomic<Time> first_harm;    // When a fault first did more than delay, or 0.
  std::atomic<bool> silent_harm;   // Some fault that has fired is faults::is_silent(),
  std::atomic<bool> final_harm;    // or faults::is_final().
  std::atomic<bool> bench_failed;  // In some process the bench could not be set up, or broke an invariant.
  std::atomic<bool> program_ended;
  std::atomic<int> wait_status;
  std::atomic<bool> server_ended;
  std::atomic<int> server_status;
  std::array<char, 80> debugged;  // The name of the process that asks for gdb.
  Time debugged_until;            // When it has the finding at which gdb is to stop.
  std::atomic<int> exec_error;
  std::atomic<std::uint32_t> count;
  std::array<ProcessRecord, capacity> slots;

  [[nodiscard]] Time now() const;
};

// The folder's files.
std::filesystem::path board_file(const std::filesystem::path& folder);
std::filesystem::path faults_file(const std::filesystem::path& folder);  // One fault on each line.
std::filesystem::path journal_file(const std::filesystem::path& folder, std::size_t slot);
std::filesystem::path maps_file(const std::filesystem::path& folder, std::size_t slot);
inline constexpr const char* signals_name = "signals";  // Holds SignalRecords.

inline constexpr const char* listening_name = "listening";  // Is there once a process has listened.

// Appends to the signals file, and is safe in a signal handler.
void record_signal(const char* folder, SignalRecord record);

// Makes the board if it is not there. These two throw RigBroke.
Board* map_board(const std::filesystem::path& folder);
std::size_t claim_slot(const std::filesystem::path& folder, Board& board, std::string_view program);
void unmap_board(Board* board);

// Whether a fault's `process` selects this one: "rping", "rping[2]", or "rping -s", which asks for each of
// those words among the arguments.
bool selects(std::string_view selector, const ProcessRecord& slot, std::string_view arguments);

// The keys of a journal's facts.
inline constexpr std::string_view device_fact = "device";
inline constexpr std::string_view visit_fact = "visit";  // A faults::Visit.
inline constexpr std::string_view made_fact = "made";    // A MadeObject.
inline constexpr std::string_view gone_fact = "gone";    // A GoneFact.
// A MadeObject with nothing but frames: where a fault made a call fail.
inline constexpr std::string_view failure_fact = "failure";
inline constexpr std::string_view thread_fact = "thread";  // A ThreadFact.
inline constexpr std::string_view stalls_fact =
    "stalls";  // Lines that would explain a hang. The last counts.
inline constexpr std::string_view retries_fact = "retries";  // A device on which it sends with retry_count 7.

struct GoneFact {
  ObjectRef object;
  Time time;
};

struct ThreadFact {
  TaskId task;
  pid_t thread;
};

}  // namespace verbstorm::exec
