#pragma once

#include "sim/process/simulation.hpp"
#include "sim/targets/program/supervise.hpp"

namespace verbstorm::exec {

// The first task of a simulated run. It starts the processes, and decides by virtual time when the run is
// over.
class Director {
 public:
  Director(const Launch& launch, const RunFolder& folder, process::Simulation& simulation);

  void direct();
  // Called for every request of every thread.
  void notice_progress();
  [[nodiscard]] bool allows_pause(Duration length) const;
  void notice_pause(Duration length, bool with_place);
  // Once the scheduler has stopped.
  Ending conclude(sched::StopReason reason);

 private:
  process::Process* start(const std::vector<std::string>& command);
  bool await(const std::function<bool()>& done, const std::function<Duration()>& patience);
  bool await_server();
  void await_the_rest();
  void watch_idle_server();
  void count_requests(bool waiting);
  View view_of(const ProcessRecord& slot);
  [[nodiscard]] Time after_holds(Time start) const;
  [[nodiscard]] Time undisturbed_time() const;
  [[nodiscard]] process::Thread* current_thread() const;  // Null if the task is none of a program's.
  [[nodiscard]] bool has_used_rdma(const process::Process& process) const;
  [[nodiscard]] bool is_running(const ProcessRecord& slot) const;
  [[nodiscard]] bool is_stuck(const ProcessRecord& slot) const;
  [[nodiscard]] bool any_running(const std::function<bool(const ProcessRecord&)>& wanted) const;
  [[nodiscard]] bool is_disturbed() const;
  [[nodiscard]] bool peer_has_gone() const;
  [[nodiscard]] bool is_endless() const;
  [[nodiscard]] bool is_too_costly() const;

  const Launch& launch_;
  const RunFolder& folder_;
  process::Simulation& simulation_;
  std::vector<std::string> environment_;
  process::Process* server_ = nullptr;
  process::Process* program_ = nullptr;
  Ending ending_;
  bool gave_up_ = false;
  std::uint64_t progress_ = 0;
  std::uint64_t requests_to_work_ = 0;
  std::uint64_t requests_to_wait_ = 0;
  Time last_progress_{};  // In undisturbed time.
  Time last_hold_{};
};

}  // namespace verbstorm::exec
