#include "sim/targets/kernel/runner/outside.hpp"

#include <fmt/format.h>

#include <fstream>

#include "sim/faults/names.hpp"
#include "sim/host/wait.hpp"
#include "sim/net/devices.hpp"

namespace verbstorm::kernel {

Outside::Outside(const Control& control, Network& network) : control_(control), network_(network) {
  std::thread([this] { serve(); }).detach();
}

void Outside::begin_run(const std::vector<Fault>& faults, int time_scale, int paths) {
  const std::lock_guard lock(mutex_);
  faults_ = faults;
  time_scale_ = time_scale;
  paths_ = paths;
  healing_ = removed_ = false;
}

void Outside::heal() {
  const std::lock_guard lock(mutex_);
  healing_ = true;
  healing_begun_.notify_all();
}

bool Outside::in_timed_outage() const {
  const std::lock_guard lock(mutex_);
  return timed_ > 0;
}

bool Outside::at_rest() const {
  const std::lock_guard lock(mutex_);
  return under_way_ == 0;
}

bool Outside::removed_a_device() const {
  const std::lock_guard lock(mutex_);
  return removed_;
}

// Each request gets a thread, since a removal lasts as long as the modules like.
void Outside::serve() {
  std::ifstream requests("/proc/verbstorm/requests");
  std::size_t index = 0;
  for (int side_number = 0, path = 0; requests >> index >> side_number >> path;) {
    const Side side = side_number == 0 ? Side::client : static_cast<Side>(side_number);
    const std::lock_guard lock(mutex_);
    std::vector<int> paths;
    for (int each = 0; each < paths_; ++each) {
      if (path < 0 || path == each) paths.push_back(each);
    }
    ++under_way_;
    std::thread([this, action = faults_.at(index).common.action, paths, side] {
      try {
        const auto* outage = std::get_if<faults::Outage>(&action);
        outage != nullptr ? cut(*outage, paths, side) : remove({paths.front(), side});
      } catch (const Failure& failure) {
        control_.say("broke", {failure.what()});
      }
      const std::lock_guard again(mutex_);
      --under_way_;
    }).detach();
  }
}

void Outside::cut(const faults::Outage& outage, const std::vector<int>& paths, Side side) {
  const int timed = outage.length != never ? 1 : 0;
  const auto start = std::chrono::steady_clock::now();
  bool begun = false;
  bool answered = false;
  std::unique_lock lock(mutex_);
  timed_ += timed;
  for (const faults::OutageChange next : changes_of(outage)) {
    if (healing_begun_.wait_until(lock, start + (outage.after + next.offset) / time_scale_,
                                  [this] { return healing_; }))
      break;
    lock.unlock();
    change(outage, paths, side, begun = next.begins);
    if (!std::exchange(answered, true)) control_.tell("done");
    lock.lock();
  }
  timed_ -= timed;
  if (begun) healing_begun_.wait(lock, [this] { return healing_; });
  lock.unlock();
  if (begun) change(outage, paths, side, false);
  if (!answered) control_.tell("done");
}

void Outside::change(const faults::Outage& outage, const std::vector<int>& paths, Side side, bool begins) {
  using enum faults::Outage::Kind;
  for (const int path : paths) {
    if (outage.kind == down) network_.set_link({path, side}, !begins);
    if (outage.kind == no_route) network_.set_route({path, side}, !begins);
    if (outage.kind == loss) network_.set_loss({path, side}, begins ? outage.percent : 0);
    control_.say("note", {fmt::format("path {}: network={} {}", path, faults::name(outage.kind),
                                      begins ? "begins" : "ends")});
  }
}

void Outside::remove(PathEnd end) {
  const std::string device = network_.device(end);
  control_.tell("done");
  std::unique_lock lock(mutex_);
  removed_ = true;
  if (!absent_.insert(device).second) return;
  lock.unlock();
  // Network::remove_device() gives up on a module that holds on, and that is for the supervisor to find.
  host::delete_device(device);
  control_.say("note", {fmt::format("the {}'s device of path {} is gone", name(end.side), end.path)});
  network_.remove_device(end, Network::Removal::soft);
  network_.add_device(end);
  control_.say("note", {"the device is back"});
  lock.lock();
  absent_.erase(device);
}

}  // namespace verbstorm::kernel
