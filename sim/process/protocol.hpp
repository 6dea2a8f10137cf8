#pragma once

#include <array>
#include <atomic>
#include <cstdint>

// What the supervisor shares with the shim in each process: the clock, and a mailbox for each thread.
//
// At any moment one party in the whole simulation has the turn, so nothing here needs a lock. A thread that
// wants something writes a request and gives up the turn. The supervisor answers with orders, which the
// thread carries out and reports on, until one of them sends it back into the program.
namespace verbstorm::process {

inline constexpr const char* shim_name = "libverbstorm-sim.so";
inline constexpr const char* shared_variable = "VERBSTORM_SIM_SHARED";  // Names the file that holds Shared.

// Tells a thread to look whether it spins, and whether the supervisor is still there.
inline constexpr int nudge_signal = 64;

// What the program's clocks show when a run begins.
inline constexpr std::int64_t second_ns = 1'000'000'000;
inline constexpr std::int64_t monotonic_start_ns = 1'000 * second_ns;
inline constexpr std::int64_t realtime_start_ns = 1'767'225'600 * second_ns;

constexpr std::int64_t clock_start_ns(std::int64_t clock) {
  // CLOCK_REALTIME, its coarse and alarm forms, and CLOCK_TAI.
  if (clock == 0 || clock == 5 || clock == 8 || clock == 11) return realtime_start_ns;
  return clock == 2 || clock == 3 || clock < 0 ? 0 : monotonic_start_ns;  // CPU time starts at nothing.
}

using Word = std::int64_t;
using SignalSet = std::uint64_t;

constexpr SignalSet signal_bit(Word signal) {
  return SignalSet{1} << (signal - 1);
}
// The shim cannot work while one of these is blocked: SIGSEGV, SIGSYS and the nudge.
inline constexpr SignalSet shim_signals = signal_bit(11) | signal_bit(31) | signal_bit(nudge_signal);

struct SignalAction {
  Word handler;
  std::uint64_t flags;
  Word restorer;
  SignalSet mask;
};

struct SystemCall {
  Word number;
  std::array<Word, 6> args;
};

enum class Request : std::uint8_t {
  hello,        // A new thread, or a new program in an old one.
  done,         // An order has been carried out.
  system_call,  // `file` describes the first argument, if that is a descriptor.
  verb,         // The number is a Verb.
  lock,         // A scheduling point at a lock. The argument is the place of the call.
  entry,        // A scheduling point on the way into rdma-core. The argument says which function.
  idle,         // The thread gets nowhere until another runs or time passes. The argument: it makes no calls.
  overrun,      // The thread has run for long without a call, and was told to stop.
  refuse,       // The program needs what the argument names, which is not simulated.
  debug,        // The process wants a debugger.
};

enum class Order : std::uint8_t {
  resume,    // Go back to the program with `result`.
  restart,   // Go back, take the pending signals, and make the call again.
  finish,    // Make `call`, and go back with its result.
  run,       // Make `call`, and report.
  attempt,   // The same, with its descriptor non-blocking for the moment.
  describe,  // Report `file` for the descriptor in the first argument.
  clone,     // Make `call`, whose child takes the mailbox `Shared::newcomer`, and report.
  unwind,    // Put the program's return addresses in `scratch`, and report how many.
};

// What a descriptor stands for.
struct FileFacts {
  std::uint32_t mode;  // 0 if it is not open, or has no inode of its own.
  std::int32_t flags;  // Negative if it is not open.
  std::uint64_t inode;
  std::uint64_t device;
};

struct alignas(4096) Mailbox {
  // The supervisor's is zero, which is what the kernel writes when a thread has ended.
  static constexpr std::uint32_t supervisors_turn = 0;
  static constexpr std::uint32_t threads_turn = 1;
  std::atomic<std::uint32_t> turn;

  Request request;
  Order order;
  bool has_siblings;    // Whether another of the program's threads could want a lock.
  bool borrows_memory;  // The child of posix_spawn, which shares its parent's until it runs a program.
  std::atomic<bool> overrun;
  std::atomic<std::uint32_t> nudges;       // How many the thread has taken.
  std::atomic<std::uint32_t> local_calls;  // How many system calls it has made by itself.
  std::uint32_t free_polls;                // So many polls of a CQ that is known to be empty need no visit.
  SystemCall call;
  Word result;
  FileFacts file;
  SignalSet blocked;  // By the program.
  std::int32_t real_pid;
  std::int32_t real_tid;
  std::int32_t pid;  // As the program knows them.
  std::int32_t tid;
  Word scratch_address;
  alignas(16) std::array<char, 3840> scratch;  // For the arguments of orders.
};

static_assert(sizeof(Mailbox) == 4096);

struct Shared {
  static constexpr std::size_t capacity = 4096;

  // A robust mutex that the supervisor holds. The kernel marks its first word when the holder dies.
  alignas(64) std::array<std::atomic<std::uint32_t>, 16> lifeline;
  // Virtual time. Each reading moves it on a little, so it may be just ahead of the scheduler's.
  std::int64_t clock_ns;
  std::uint64_t changes;  // Goes up whenever a CQ may have got a completion.
  std::uint32_t newcomer;
  std::array<Mailbox, capacity> mailboxes;
};

// What a completion channel's descriptor reads as is the address of the CQ, and a context's an
// ibv_async_event. An object is named by the address of its structure in the program. The arguments are those
// of the function of that name; one that makes an object takes the new structure first.
enum class Verb : std::uint8_t {
  describe_device,
  open_device,
  query_device,
  query_port,
  query_gid,
  query_pkey,
  alloc_pd,
  reg_mr,
  rereg_mr,
  alloc_mw,
  bind_mw,
  create_comp_channel,
  create_cq,
  resize_cq,
  poll_cq,
  req_notify_cq,
  create_srq,
  modify_srq,
  query_srq,
  post_srq_recv,
  create_qp,
  modify_qp,
  query_qp,
  post_send,
  post_recv,
  create_ah,
  destroy,
};

}  // namespace verbstorm::process
