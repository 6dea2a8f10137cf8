#include "sim/faults/triggers.hpp"

#include <algorithm>

namespace verbstorm::faults {

void Triggers::arm(const Fault& fault) {
  faults_.push_back(std::make_unique<ArmedFault>(ArmedFault{fault, faults_.size()}));
  watched_[slot(fault.at)] = true;
  any_from_outside_ |= comes_from_outside(fault.action);
  for (std::size_t op = 0; op < op_count && fault.at == Point::any_call(); ++op)
    watched_[slot(Point::call(static_cast<Op>(op)))] = true;
  if (fault.at == Point::completion()) {
    watched_[slot(Point::completion(Point::Queue::send))] = true;
    watched_[slot(Point::completion(Point::Queue::receive))] = true;
  }
}

void Triggers::disarm_all() {
  for (const auto& armed : faults_) armed->armed = false;
  watched_.fill(false);
}

std::vector<Fault> Triggers::unfired() const {
  std::vector<Fault> faults;
  for (const auto& armed : faults_) {
    if (armed->times_fired == 0) faults.push_back(armed->fault);
  }
  return faults;
}

bool Triggers::visit(Visit& visit) {
  tallies_.resize(watched_.size());
  auto& tallies = tallies_[slot(visit.at)];
  auto own = std::ranges::find_if(
      tallies, [&](const Tally& tally) { return tally.label == visit.label && tally.raise == visit.raise; });
  if (own == tallies.end()) own = tallies.insert(own, {visit.label, visit.raise});
  if (own->count < Range::endless - 1) ++own->count;

  // A trigger with no path counts the visits of every path, so this visit's number has to as well.
  visit.nth = 0;
  for (const Tally& tally : tallies)
    visit.nth += tally.raise == visit.raise && selects(visit.label, tally.label) ? tally.count : 0;
  if (own->count > visits_per_point_) return false;
  visits_.push_back(visit);
  return true;
}

}  // namespace verbstorm::faults
