#include "sim/faults/triggers.hpp"

#include <algorithm>

namespace verbstorm::faults {

void Triggers::arm(const Fault& fault) {
  faults_.push_back(std::make_unique<ArmedFault>(ArmedFault{fault, faults_.size()}));
  watched_[slot(fault.at)] = true;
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

Visit* Triggers::visit(Point point, Label label, TaskId task) {
  tallies_.resize(watched_.size());
  auto& tallies = tallies_[slot(point)];
  auto own = std::ranges::find(tallies, label, &Tally::label);
  if (own == tallies.end()) own = tallies.insert(own, {label});
  if (own->count == Range::endless - 1 || ++own->count > visits_per_point_) return nullptr;

  // A trigger with no path counts the visits of every path, so this visit's number has to as well.
  std::uint32_t nth = 0;
  for (const Tally& tally : tallies) nth += selects(label, tally.label) ? tally.count : 0;
  return &visits_.emplace_back(Visit{point, label, nth, task});
}

}  // namespace verbstorm::faults
