#pragma once

#include <chrono>
#include <memory>

#include "sim/core/result.hpp"
#include "sim/host/kernel_log.hpp"
#include "sim/targets/kernel/control.hpp"
#include "sim/targets/kernel/states.hpp"

namespace verbstorm::kernel {

// Names a tree of the script kernel-modules, for a command that has been started in a guest to use.
inline constexpr const char* tree_variable = "VERBSTORM_MODULES";

// Watches the kernel from inside, while some other process makes a run, and adds what it saw to that run's
// result.
class Onlooker {
 public:
  using Moment = std::chrono::steady_clock::time_point;

  // With no `modules`, only a complaint is of interest. Otherwise the whole log is, and their calls if
  // `tree_variable` is set. Throws CannotRun if the log may not be read.
  Onlooker(const std::string& name, std::vector<std::string> modules);

  // This starts a thread, so it comes after the fork.
  void watch_states(std::vector<std::string> patterns);
  // `start` is the moment from which the result's times count.
  void add_to(RunResult& result, Moment start);

 private:
  std::vector<std::string> modules_;
  std::string tree_;
  std::optional<Control> control_;
  host::KernelLog log_;
  Moment marked_;
  std::vector<std::pair<Moment, std::string>> states_;
  std::unique_ptr<StateWatch> watch_;
};

// For the host: the run that an Onlooker was watching when its guest panicked, from what came out of the
// debug port. Nothing if there was none.
std::optional<RunResult> result_of_panic(std::string_view journal, const std::vector<std::string>& modules);

}  // namespace verbstorm::kernel
