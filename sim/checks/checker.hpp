#pragma once

#include <memory>

#include "sim/core/call.hpp"
#include "sim/core/recorder.hpp"

// The checks of verbs use. They only watch, but for withholding a call that would crash, and an error needs
// proof. Their ledger lists each live object once, with its parents, and a parent counts its children.
namespace verbstorm::checks {

struct Options {
  // Leaks, and other mistakes that have done no harm yet: errors in a scenario, warnings in somebody's
  // program.
  Severity leaks = Severity::error;
  // A call that the provider refuses. Our own stack should make none, but other code may count on the
  // refusal.
  Severity refusals = Severity::error;
  bool keeps_changes = false;  // For Checker::take_changes().
};

// An object has been made or destroyed. Events and lists of devices are left out.
struct Change {
  ObjectRef object;
  bool made = false;  // Only then is there more to it.
  bool programs_own = false;
  const void* handle = nullptr;
  int descriptor = -1;  // Of a channel, or of a context's asynchronous events.
  ObjectRef channel;    // Of a CQ.
  Op op{};
  TaskId task = 0;
  RawStack stack;
};

// What a call is about, as the ledger knows it.
struct Subject {
  ObjectRef object;  // The main object among the arguments, if any.
  Label label;       // That object's label, completed by the calling task's.
};

// Keeps the ledger of verbs objects and runs every check on the calls as the program sees them, after the
// faults. Every call needs the environment's lock.
class Checker {
 public:
  Checker(Environment& environment, Recorder& recorder, Options options);
  ~Checker();

  Subject subject(const Call& call);
  // The live object at this address: an id, a QP, a CQ and so on.
  Subject subject(const void* handle);
  // Whether its first object is null, or is one that has been or is being destroyed.
  [[nodiscard]] bool names_nothing_usable(const Call& call) const;
  // The QP that a completion polled from `cq` belongs to, or null.
  ibv_qp* queue_pair(const ibv_cq* cq, std::uint32_t qp_num);
  // Each object among the call's arguments, destroyed ones too, and after the call the one it made.
  std::vector<ObjectRef> objects(const Call& call);

  // False if the call would crash or corrupt the provider. A finding has then been reported, and the
  // pipeline fails the call with EINVAL and skips after().
  [[nodiscard]] bool before(const Call& call);
  // On the same task, as soon as the provider has returned.
  void after(const Call& call);
  // Instead of after(), if the thread was cancelled inside the call.
  void abandon(const Call& call);

  // The program has finished: checks what is left.
  void finish();
  // For the report of a hang: which call waits on which unacknowledged event, and who fetched it.
  std::vector<std::string> explain_hang();
  [[nodiscard]] std::size_t live_objects() const;
  // Those since the last time, in order.
  std::vector<Change> take_changes();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace verbstorm::checks
