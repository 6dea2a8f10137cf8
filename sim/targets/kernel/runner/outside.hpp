#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "sim/targets/kernel/control.hpp"

namespace verbstorm::kernel {

// Carries out the faults that the kernel cannot: outages, and the removal of a device, which comes back once
// the modules have let go of it. It must last as long as the process.
class Outside {
 public:
  Outside(const Control& control, Network& network);

  void begin_run(const std::vector<Fault>& faults, int time_scale, int paths);
  // Ends every outage, also those that were to come.
  void heal();

  // Whether an outage is under way that will end by itself.
  [[nodiscard]] bool in_timed_outage() const;
  // Whether all that was begun has ended, and every device is back.
  [[nodiscard]] bool at_rest() const;
  [[nodiscard]] bool removed_a_device() const;

 private:
  void serve();
  void cut(const faults::Outage& outage, const std::vector<int>& paths, Side side);
  void change(const faults::Outage& outage, const std::vector<int>& paths, Side side, bool begins);
  void remove(PathEnd end);

  const Control& control_;
  Network& network_;
  mutable std::mutex mutex_;
  std::condition_variable healing_begun_;
  std::vector<Fault> faults_;
  int time_scale_ = 1;
  int paths_ = 1;
  bool healing_ = false;
  bool removed_ = false;
  int under_way_ = 0;
  int timed_ = 0;
  std::set<std::string> absent_;
};

}  // namespace verbstorm::kernel
