#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/core/environment.hpp"
#include "sim/core/stack.hpp"
#include "sim/process/protocol.hpp"

namespace verbstorm::process {

class Process;
class Simulation;

// Unwinds the fiber of a thread that has ended.
struct Gone {};
// Ends a call with this errno.
struct CallFailed {
  int error;
};

// How a thread goes back to the program.
struct Reply {
  Reply(Word value) : result(value) {}  // NOLINT(google-explicit-constructor): most replies are a result.
  Reply(Order how, const SystemCall& last) : order(how), call(last) {}

  Order order = Order::resume;
  Word result = 0;
  SystemCall call{};
};

// A call that may sleep.
struct Wait {
  WaitQueue* queue = nullptr;
  const char* what = "";
  Time deadline = never;
  Word expired = 0;               // Its result at the deadline.
  bool restarts = false;          // After a handler with SA_RESTART.
  std::optional<SignalSet> mask;  // Stands in for the thread's own meanwhile.
};

// A real thread, and the fiber that stands for it. Any function that gives it an order, touches its memory or
// sleeps throws Gone once it has ended.
class Thread {
 public:
  Thread(Simulation& its_simulation, Process& its_process, Mailbox& its_mailbox, pid_t its_id)
      : simulation(its_simulation), process(its_process), mailbox(its_mailbox), id(its_id) {}

  // turns.cpp
  // Returns when the thread has made its next request.
  void hand_back(const Reply& reply);
  void await_turn(bool in_program = false);
  Word obey(Order order, const SystemCall& call);
  template <typename... Arguments>
  Word run(Word number, Arguments... arguments) {
    return obey(Order::run, {number, {static_cast<Word>(arguments)...}});
  }
  FileFacts describe(Word descriptor);
  RawStack stack();

  // memory.cpp. An address that is not mapped throws CallFailed.
  void read_bytes(Word address, void* into, std::size_t size);
  void write_bytes(Word address, const void* from, std::size_t size);
  std::string read_text(Word address);
  template <typename Value>
  Value read(Word address) {
    Value value{};
    read_bytes(address, &value, sizeof value);
    return value;
  }
  template <typename Value>
  std::vector<Value> read_array(Word address, Word count) {
    constexpr Word most = 1 << 20;
    if (count < 0 || count > most) throw CallFailed{EINVAL};
    std::vector<Value> values(static_cast<std::size_t>(count));
    read_bytes(address, values.data(), values.size() * sizeof(Value));
    return values;
  }
  template <typename Value>
  void write(Word address, const Value& value) {
    write_bytes(address, &value, sizeof value);
  }
  // Copies an argument of the next order to where the thread can see it, and returns its address there.
  Word lend_bytes(const void* from, std::size_t size);
  template <typename Value>
  Word lend(const Value& value) {
    return lend_bytes(&value, sizeof value);
  }
  Word lend_text(const std::string& text) { return lend_bytes(text.c_str(), text.size() + 1); }
  // What the last order has left there.
  template <typename Value>
  [[nodiscard]] Value returned(Word address) const {
    Value value{};
    std::memcpy(&value, mailbox.scratch.data() + (address - mailbox.scratch_address), sizeof value);
    return value;
  }

  // waits.cpp
  void point(ObjectRef object);
  void sleep(WaitQueue* queue, Time deadline, const char* what);
  // Repeats `attempt` until it gives a reply, and sleeps in between.
  Reply block(const Wait& wait, const std::function<std::optional<Reply>()>& attempt);
  // A thread that only looks, and finds nothing, is put to sleep for longer and longer.
  void looked_in_vain() { idleness_ += patience / 2; }
  void doze();
  void doze_if_idle();
  void check_alive() const {
    if (gone) throw Gone{};
  }

  Simulation& simulation;
  Process& process;
  Mailbox& mailbox;
  pid_t id;  // As the program knows it.
  pid_t real_id = 0;
  TaskId task = 0;
  bool gone = false;
  bool in_kernel = false;  // It waits there for the child of posix_spawn, and takes no orders.
  bool may_have_signal = false;
  bool spins_on_memory = false;  // It has been seen to.
  bool awaits_sibling = false;   // Asleep, with no timeout, for what only its own process can do.
  std::optional<SystemCall> call_under_way;
  std::optional<SignalSet> passing_mask;
  Word cleared_at_exit = 0;
  Word sleeps_on = -1;  // A descriptor. It is moved if another thread closes it.

 private:
  static constexpr int patience = 1000;

  std::size_t lent_ = 0;
  int idleness_ = 0;
};

}  // namespace verbstorm::process
