#pragma once

#include <optional>

#include "sim/targets/kernel/control.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"

namespace verbstorm::scenario {

// The faults on the kernel's side of a scenario. Any task may use it, without the referee's lock.
class KernelFaults {
 public:
  KernelFaults(const Scenario& scenario, Stage& stage);

  // Throws CannotRun if the kernel's modules do not call through verbstorm.ko.
  void arm(const faults::Fault& fault);
  void disarm_all();
  // For the story of a panic, which only the kernel's journal outlives.
  void announce(const Step& step) const;
  [[nodiscard]] std::vector<faults::Fault> unfired();

 private:
  Referee& referee_;
  std::optional<kernel::Control> control_;
  std::mutex mutex_;
  std::vector<faults::Fault> armed_;
  std::optional<Referee::Cause> cause_;
};

}  // namespace verbstorm::scenario
