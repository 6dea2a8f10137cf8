#pragma once

#include "sim/targets/rtrs/referee/survival.hpp"

namespace verbstorm::scenario {

// What the stack cannot be blamed for. An excuse holds on the paths that were struck, and ends with the
// connections that were struck: a path that connects anew starts clean.
class Excuses {
 public:
  // A client's path begins an attempt to connect, or has closed.
  void new_life(int path) {
    end_life(path);
    alive_ |= only(path);
    swallowing_ |= lossy_ & only(path);
    scripted_ |= scripts() & only(path);
  }
  void end_life(int path) {
    if ((lost_requests() & only(path)) != 0) ++ended_;
    for (PathSet* set : {&alive_, &swallowing_, &scripted_}) *set &= ~only(path);
  }
  [[nodiscard]] bool alive(int path) const { return (alive_ & only(path)) != 0; }

  void swallow(PathSet paths) { swallowing_ |= paths; }
  void swallow_from_now_on(PathSet paths) { always_ |= paths; }
  void set_lossy(PathSet paths, bool lossy) {
    lossy_ = lossy ? lossy_ | paths : lossy_ & ~paths;
    swallowing_ |= lossy_;
  }
  // A scripted server can be reached over these.
  void set_script(int server, PathSet paths) {
    scripts_[server] = paths;
    met_script |= paths != 0;
    scripted_ |= paths & alive_;
  }

  // These may lead to a scripted server.
  [[nodiscard]] PathSet scripted() const { return scripted_ | scripts(); }
  // A request can vanish on these while they stay up.
  [[nodiscard]] PathSet lost_requests() const { return swallowing_ | scripted_ | always_; }
  // How many excuses for a lost request have ended.
  [[nodiscard]] std::uint64_t ended() const { return ended_; }

  PathSet unfit = 0;              // Their session may have settled on terms that its server no longer offers.
  bool odd_terms[max_servers]{};  // A script offers terms that the real server will not.
  bool met_script = false;
  bool ran_out = false;       // Of threads or descriptors.
  int held_requests = 0;      // By the servers' application.
  Time last_held{-1};         // On the net clock.
  bool lost_removal = false;  // A DEVICE_REMOVAL never arrived.
  bool disturbed = false;     // There has been a fault or a change to the network.

 private:
  [[nodiscard]] PathSet scripts() const { return scripts_[0] | scripts_[1]; }
  static_assert(max_servers == 2);

  PathSet alive_ = 0;
  PathSet always_ = 0;
  PathSet lossy_ = 0;
  PathSet swallowing_ = 0;
  PathSet scripted_ = 0;
  PathSet scripts_[max_servers]{};
  std::uint64_t ended_ = 0;
};

}  // namespace verbstorm::scenario
