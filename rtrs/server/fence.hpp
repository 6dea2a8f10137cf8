#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "rtrs/server/operation.hpp"

// Keeps a request that its client has given up from taking effect after that client's later ones.
//
// A client gives a request up only after it has stopped the path that carried it, and its later requests
// travel on a path that came up after that. The server may not have noticed that the old path is gone. So
// when a path begins, every older path that could be its predecessor is *doubted*:
//
// - A doubted path starts no request until it has answered a heartbeat that was sent after the doubt. A path
//   that its client had stopped never does.
// - The new path starts none until each doubted path has answered, or has no request running.
//
// This library's client spares its own paths the question: their epoch shows which of them it has given up.
namespace rtrs::server {

class Fence {
 public:
  class Gate;

  // What the paths of one session share. The fence's lock guards it.
  class Group {
    friend class Fence;
    struct Wait {
      Gate* on;
      std::uint64_t beat;  // The heartbeat whose answer ends the wait.
    };
    std::vector<Wait> waits_;  // For the writes of other sessions.
    std::optional<std::uint16_t> epoch_;
  };

  // One path's part. `wake` has the path call attend() soon. It runs under the fence's lock.
  class Gate {
   public:
    Gate(Group& group, const rt::Atomic<std::uint64_t>& beats_sent, std::function<void()> wake)
        : group_(group), beats_sent_(beats_sent), wake_(std::move(wake)) {}

   private:
    friend class Fence;
    Group& group_;
    const rt::Atomic<std::uint64_t>& beats_sent_;
    const std::function<void()> wake_;

    // A request is counted and then reads `open_`, and a doubt clears `open_` and then reads the counts. So
    // one of the two sees the other, and a request at an open gate needs no lock.
    rt::Atomic<bool> open_;
    rt::Atomic<std::size_t> reads_;
    rt::Atomic<std::size_t> writes_;

    // The fence's lock guards the rest.
    bool begun_ = false;
    bool given_up_ = false;
    std::optional<std::uint16_t> epoch_;
    std::uint64_t beats_answered_ = 0;  // They are answered in order.
    std::uint64_t owed_beat_ = 0;       // It is doubted until it has answered this one.
    std::vector<Group::Wait> waits_;    // For other paths of its session.
    std::vector<Operation*> parked_;
  };

  // A path joins before its first request, and leaves when none of its requests is running.
  void join(Gate& gate);
  void leave(Gate& gate);
  // A client may have closed any other session to open this one. `wait` is false if the application itself
  // keeps the new session's requests behind the writes that it was given before.
  void begin_session(Group& group, bool wait);
  // The client has sent a heartbeat, so it regards the path as connected. Only for a path without an epoch.
  void begin_path(Gate& gate);

  // True if the operation counts as running, until finish(). If not, attend() hands it back later.
  bool pass(Gate& gate, Operation& operation);
  void finish(Gate& gate, Direction direction);
  // Parks a running operation whose chunk is in use on another path, where nothing shows which came first.
  // The client has given up one of the two paths, so all of the session's are doubted.
  void dispute(Gate& gate, Operation& operation);
  // The client has answered a heartbeat.
  void answered(Gate& gate);

  struct Work {
    bool given_up = false;          // The client has stopped the path.
    bool send_heartbeat = false;    // Somebody waits for the answer.
    std::vector<Operation*> start;  // These count as running.
  };
  Work attend(Gate& gate);

 private:
  // These need the lock.
  void begin(Gate& gate, std::optional<std::uint16_t> epoch);
  static Group::Wait doubt(Gate& gate);
  void review();
  static bool needs_heartbeat(const Gate& gate);
  static bool may_start(const Gate& gate);

  static rt::Atomic<std::size_t>& running(Gate& gate, Direction direction) {
    return direction == Direction::read ? gate.reads_ : gate.writes_;
  }

  rt::Mutex mutex_;
  std::vector<Gate*> gates_;
};

}  // namespace rtrs::server
