#include "sim/targets/rtrs/kernel_faults.hpp"

#include <fmt/format.h>

#include "sim/targets/kernel/module/protocol.h"
#include "sim/targets/kernel/onlooker.hpp"
#include "sim/targets/rtrs/kernel_limits.hpp"

namespace verbstorm::scenario {

KernelFaults::KernelFaults(const Scenario& scenario, Stage& stage) : referee_(*stage.referee) {
  if (!uses_kernel(scenario) || std::getenv(kernel::tree_variable) == nullptr) return;
  control_.emplace().begin_run(1, stage.network, scenario.client.paths);
  for (const std::string& module : kernel_modules()) {
    for (const Side side : {Side::client, Side::server}) {
      if (module.ends_with(name(side)))
        control_->tell(fmt::format("place {} {} -1", module, static_cast<int>(side)));
    }
  }
}

// The referee is not told when one fires, so it allows from now on for all that a fault could do.
void KernelFaults::arm(const faults::Fault& fault) {
  if (!control_) throw CannotRun("faults reach the kernel only if this command is started outside the guest");
  const std::lock_guard lock(mutex_);
  if (armed_.size() == VS_MOST_FAULTS)
    throw CannotRun(fmt::format("the kernel takes at most {} faults in a run", armed_.size()));
  if (!cause_) cause_.emplace(referee_, every_path);
  {
    const std::lock_guard guard(referee_);
    referee_.excuses.disturbed = true;
    referee_.excuses.swallow_from_now_on(every_path);
  }
  control_->arm(kernel::parse_fault(to_fields(fault)));
  armed_.push_back(fault);
}

void KernelFaults::announce(const Step& step) const {
  if (control_) control_->say("step", {std::string(name(step))});
}

void KernelFaults::disarm_all() {
  if (!control_) return;
  const std::lock_guard lock(mutex_);
  control_->tell("disarm");
  cause_.reset();
}

std::vector<faults::Fault> KernelFaults::unfired() {
  std::vector<faults::Fault> faults;
  if (!control_) return faults;
  const std::lock_guard lock(mutex_);
  const std::uint64_t fired = control_->counts().fired_set;
  for (std::size_t at = 0; at < armed_.size(); ++at) {
    if ((fired >> at & 1U) == 0) faults.push_back(armed_[at]);
  }
  return faults;
}

}  // namespace verbstorm::scenario
