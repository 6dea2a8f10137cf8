#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "sim/faults/catalogue.hpp"
#include "sim/faults/fault.hpp"

namespace verbstorm::faults {

struct ArmedFault {
  Fault fault;
  std::size_t index = 0;  // In order of arming.
  bool armed = true;
  std::uint64_t matches = 0;
  std::size_t times_fired = 0;
};

// The armed faults of a run, and the count of what each has matched.
class Triggers {
 public:
  explicit Triggers(std::uint32_t visits_per_point) : visits_per_point_(visits_per_point) {}

  void arm(const Fault& fault);
  void disarm_all();
  [[nodiscard]] std::vector<Fault> unfired() const;
  [[nodiscard]] const std::vector<Visit>& visits() const { return visits_; }

  [[nodiscard]] bool watches(Point point) const { return watched_[slot(point)]; }

  [[nodiscard]] bool any_from_outside() const { return any_from_outside_; }
  // From now on the faults with `since_fault` match.
  void note_harm() { harm_ = true; }
  // The same, once another process has set this to anything but 0.
  void share_harm(const std::atomic<Time>& first_harm) { shared_harm_ = &first_harm; }

  // Counts one passage for each fault whose trigger selects it and whose action `applies`, and returns
  // those whose turn it is. Faults from outside are matched apart from the rest.
  template <typename Applies>
  std::vector<ArmedFault*> match(Point point, Label label, Applies applies, bool from_outside = false) {
    std::vector<ArmedFault*> due;
    if (!watches(point)) return due;
    for (const auto& armed : faults_) {
      const Fault& fault = armed->fault;
      if (!armed->armed || !fault.at.covers(point) || !selects({fault.side, fault.path}, label)) continue;
      if (comes_from_outside(fault.action) != from_outside || (fault.since_fault && !harm_done())) continue;
      if (!applies(fault.action)) continue;
      const std::uint64_t nth = ++armed->matches;
      if (nth >= fault.nth.first && (nth <= fault.nth.last || fault.nth.last == Range::endless)) {
        due.push_back(armed.get());
      }
    }
    return due;
  }

  [[nodiscard]] bool keeps_visits() const { return visits_per_point_ > 0; }
  // Counts a passage, gives it its number, and keeps it unless enough are kept already. False if not.
  bool visit(Visit& visit);

 private:
  struct Tally {
    Label label;
    std::uint8_t raise = 0;
    std::uint32_t count = 0;
  };

  [[nodiscard]] bool harm_done() const {
    return harm_ || (shared_harm_ != nullptr && shared_harm_->load() != Time{});
  }

  static constexpr std::size_t codes = 128;
  static_assert(op_count <= codes);
  static std::size_t slot(Point point) {
    return static_cast<std::size_t>(point.kind) * codes + point.code % codes;
  }

  std::vector<std::unique_ptr<ArmedFault>> faults_;
  std::array<bool, 6 * codes> watched_{};
  bool any_from_outside_ = false;
  bool harm_ = false;
  const std::atomic<Time>* shared_harm_ = nullptr;
  std::uint32_t visits_per_point_;
  std::vector<std::vector<Tally>> tallies_;  // By slot.
  std::vector<Visit> visits_;
};

}  // namespace verbstorm::faults
