#include "rtrs/server/fence.hpp"

#include <algorithm>
#include <cassert>
#include <limits>

namespace rtrs::server {
namespace {

constexpr std::uint64_t never_answered = std::numeric_limits<std::uint64_t>::max();

// Epochs wrap round.
bool earlier(std::uint16_t epoch, std::uint16_t than) {
  return static_cast<std::int16_t>(epoch - than) < 0;
}

}  // namespace

void Fence::join(Gate& gate) {
  const rt::Lock lock(mutex_);
  gates_.push_back(&gate);
}

void Fence::leave(Gate& gate) {
  const rt::Lock lock(mutex_);
  assert(gate.reads_.load() == 0 && gate.writes_.load() == 0);
  review();  // Ends every wait for it.
  std::erase(gates_, &gate);
  const auto same_group = [&](const Gate* other) { return &other->group_ == &gate.group_; };
  // No review reaches a session without a path. If it gets one again, it begins again.
  if (std::ranges::none_of(gates_, same_group)) gate.group_.waits_.clear();
}

void Fence::begin_session(Group& group, bool wait) {
  const rt::Lock lock(mutex_);
  for (Gate* other : gates_) {
    if (&other->group_ == &group) continue;
    const Group::Wait doubted = doubt(*other);
    if (wait) group.waits_.push_back(doubted);
  }
  review();
}

void Fence::begin_path(Gate& gate) {
  if (gate.open_.load()) return;
  const rt::Lock lock(mutex_);
  if (gate.begun_) return;
  begin(gate, std::nullopt);
  review();
}

void Fence::begin(Gate& gate, std::optional<std::uint16_t> epoch) {
  gate.begun_ = true;
  gate.epoch_ = epoch;
  std::optional<std::uint16_t>& latest = gate.group_.epoch_;
  if (epoch && (!latest || earlier(*latest, *epoch))) latest = epoch;
  gate.given_up_ = epoch && epoch != latest;

  for (Gate* other : gates_) {
    if (other == &gate || &other->group_ != &gate.group_) continue;
    if (!epoch) {
      gate.waits_.push_back(doubt(*other));
    } else if (other->epoch_ && earlier(*other->epoch_, *epoch)) {
      other->given_up_ = true;
      other->open_.store(false);
      gate.waits_.push_back({other, never_answered});
    }
  }
}

Fence::Group::Wait Fence::doubt(Gate& gate) {
  gate.open_.store(false);
  gate.owed_beat_ = gate.beats_sent_.load() + 1;
  return {&gate, gate.owed_beat_};
}

bool Fence::pass(Gate& gate, Operation& operation) {
  rt::Atomic<std::size_t>& count = running(gate, operation.direction());
  count.fetch_add(1);
  if (gate.open_.load()) return true;

  const rt::Lock lock(mutex_);
  count.fetch_sub(1);
  if (!gate.begun_) {
    begin(gate, operation.epoch);
    review();
  }
  if (gate.parked_.empty() && may_start(gate)) {
    count.fetch_add(1);
    return true;
  }
  gate.parked_.push_back(&operation);
  review();
  return false;
}

void Fence::finish(Gate& gate, Direction direction) {
  if (running(gate, direction).fetch_sub(1) > 1 || gate.open_.load()) return;
  const rt::Lock lock(mutex_);
  review();
}

void Fence::dispute(Gate& gate, Operation& operation) {
  const rt::Lock lock(mutex_);
  running(gate, operation.direction()).fetch_sub(1);
  gate.parked_.push_back(&operation);
  for (Gate* each : gates_) {
    if (&each->group_ == &gate.group_) doubt(*each);
  }
  review();
}

void Fence::answered(Gate& gate) {
  const rt::Lock lock(mutex_);
  if (gate.beats_answered_ < gate.beats_sent_.load()) ++gate.beats_answered_;
  if (!gate.open_.load()) review();
}

Fence::Work Fence::attend(Gate& gate) {
  const rt::Lock lock(mutex_);
  Work work{.given_up = gate.given_up_, .send_heartbeat = needs_heartbeat(gate)};
  if (!may_start(gate)) return work;
  work.start = std::exchange(gate.parked_, {});
  for (const Operation* operation : work.start) running(gate, operation->direction()).fetch_add(1);
  gate.open_.store(true);
  return work;
}

// Ends the waits that are over, and opens or wakes the gates accordingly. A gate that somebody waits for is
// doubted, and so shut: whatever ends that wait comes here.
void Fence::review() {
  const auto writes_over = [](const Group::Wait& wait) {
    return wait.on->beats_answered_ >= wait.beat || wait.on->writes_.load() == 0;
  };
  const auto all_over = [](const Group::Wait& wait) {
    return wait.on->beats_answered_ >= wait.beat ||
           (wait.on->writes_.load() == 0 && wait.on->reads_.load() == 0);
  };
  for (Gate* gate : gates_) {
    std::erase_if(gate->group_.waits_, writes_over);
    std::erase_if(gate->waits_, all_over);
  }
  for (Gate* gate : gates_) {
    if (gate->open_.load()) continue;
    const bool free = may_start(*gate);
    if (free && gate->parked_.empty()) {
      gate->open_.store(true);
    } else if (free || gate->given_up_ || needs_heartbeat(*gate)) {
      gate->wake_();
    }
  }
}

bool Fence::may_start(const Gate& gate) {
  return gate.begun_ && !gate.given_up_ && gate.beats_answered_ >= gate.owed_beat_ && gate.waits_.empty() &&
         gate.group_.waits_.empty();
}

// An idle path is not asked until it has a request. One heartbeat is out at a time, since each takes a
// receive at the client.
bool Fence::needs_heartbeat(const Gate& gate) {
  const std::uint64_t sent = gate.beats_sent_.load();
  return sent < gate.owed_beat_ && gate.beats_answered_ == sent &&
         (!gate.parked_.empty() || gate.reads_.load() > 0 || gate.writes_.load() > 0);
}

}  // namespace rtrs::server
