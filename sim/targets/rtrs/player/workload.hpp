#pragma once

#include <list>

#include "sim/targets/rtrs/player/endpoints.hpp"

namespace verbstorm::scenario {

struct IoOutcome {
  int succeeded = 0;
  int failed = 0;
  int first_error = 0;
};

// Verified IO. Any number of steps may use it at once.
class Workload {
 public:
  Workload(const Scenario& scenario, Referee& referee, Endpoints& endpoints);
  ~Workload();

  IoOutcome run(const Io& io);
  // Returns once as many requests are in flight as can be. `finished` runs on another task.
  void start(const Io& io, std::function<void(IoOutcome)> finished);
  void wait_for_all();  // Also ends the loads that last until then.
  bool idle();

 private:
  class Job;
  struct Lane;
  void complete(std::uint64_t id, int error);

  const bool watched_;      // Whether the server's application reports to the referee.
  const bool checks_data_;  // RNBD has a judge of its own.
  const bool lenient_;
  Referee& referee_;
  Endpoints& endpoints_;
  // Under the referee's lock.
  std::vector<std::pair<std::uint64_t, Lane*>> flying_;
  std::size_t heaviest_load_ = 0;  // In bytes that a step has in flight.

  // A completion may outlast its job, if the stack is wrong, so these are not the job's own.
  rtrs::rt::Mutex mutex_;
  rtrs::rt::Condition changed_;
  int background_ = 0;
  int waiters_ = 0;
  std::list<rtrs::rt::Thread> threads_;
};

}  // namespace verbstorm::scenario
