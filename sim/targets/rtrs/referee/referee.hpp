#pragma once

#include "sim/interpose/pipeline.hpp"
#include "sim/targets/rtrs/bounds.hpp"
#include "sim/targets/rtrs/play.hpp"
#include "sim/targets/rtrs/referee/consequences.hpp"
#include "sim/targets/rtrs/referee/data.hpp"
#include "sim/targets/rtrs/referee/excuses.hpp"
#include "sim/targets/rtrs/referee/links.hpp"
#include "sim/targets/rtrs/referee/regions.hpp"
#include "sim/targets/rtrs/referee/requests.hpp"
#include "sim/targets/rtrs/referee/retries.hpp"
#include "sim/targets/rtrs/referee/setup.hpp"
#include "sim/targets/rtrs/referee/survival.hpp"
#include "sim/targets/rtrs/referee/waits.hpp"

namespace verbstorm::scenario {

// Hears of all that happens in a run, from the pipeline, the stack's notes and the steps, and tells the
// checks. Its state is under the environment's lock, which adds no scheduling point to the run.
class Referee final : public interpose::Watcher {
 public:
  Referee(const Scenario& scenario, Stage& stage);
  ~Referee() override;
  Referee(const Referee&) = delete;
  Referee& operator=(const Referee&) = delete;

  void lock() { environment_.lock(); }
  void unlock() { environment_.unlock(); }

  // Without the lock.

  void observe(const rtrs::rt::Note& note, Label label);
  bool runs_out(RunOut::Resource resource, bool vital);
  Clocks now();
  void report(std::string_view kind, std::string message);
  // Tries `condition` whenever the stack has something to say, and now and then, for as long as `patience`.
  bool await(Duration patience, const std::function<bool()>& condition, Time Clocks::* clock = &Clocks::net);
  // A call that closes so many paths has returned.
  void closed(std::string_view call, Time net_start, int paths, Duration more = {});
  [[nodiscard]] const Bounds& bounds() const { return bounds_; }
  [[nodiscard]] bool simulated() const { return !environment_.threaded(); }

  [[nodiscard]] PathSet paths_of(int client) const { return scenario::paths_of(client, paths_each_); }

  // While one lives, these paths have reason to go down.
  class Cause {
   public:
    Cause(Referee& referee, PathSet paths, RetryCheck::Wish wish = {});
    ~Cause();
    Cause(const Cause&) = delete;
    Cause& operator=(const Cause&) = delete;

   private:
    Referee& referee_;
    PathSet paths_;
    RetryCheck::Wish wish_;
  };

  // With the lock.

  void report_locked(std::string_view kind, std::string message) { report_(kind, std::move(message)); }
  void stir();  // Wakes await().
  void opening(int client);
  void opened(int client, int error);
  void closing(int client, bool now);
  void server_starting(int server, const ServerSettings& settings);
  // How often either end of one of the client's paths has gone down, other than by its close or its failed
  // open.
  [[nodiscard]] std::uint64_t breaks(int client) const { return breaks_[client]; }
  // The client has a path that has been connected since before this moment of the net clock.
  [[nodiscard]] bool connected_since(int client, Time net) const;
  [[nodiscard]] bool in_blocking_call() const { return blocked_calls_ > 0; }
  // The name of the errno that last took this end down.
  std::string_view last_error(Label label) { return last_errors_[label]; }

  // Nothing that could hold a request up has touched the client's paths, since they connected.
  [[nodiscard]] bool is_calm(int client) const;
  Clocks clocks();

  Excuses excuses;
  std::vector<TaskId> unjoined;  // The stack's threads that have ended. Only the simulator lists them.
  RunOut shortages[2]{{.times = 0}, {.times = 0}};  // By resource. They count down.

 private:
  const Report report_;

 public:
  RequestCheck requests;
  DataCheck data;
  LinkCheck links;
  SetupCheck setup;
  RegionCheck regions{report_};

 private:
  void calling(Op op, Label label) override;
  void returned(Op op, Label label, int error) override;
  void delivered(faults::Point point, Label label, bool ok) override;
  void checked(const Call& call) override { regions.checked(call); }
  void fired(const faults::Fault& fault, Label label) override;

  void state_changed(const rtrs::rt::Note& note, Label label);
  void momentary_cause(PathSet paths);
  void allow_silence(Side side, Duration interval, int misses);

  Stage& stage_;
  Environment& environment_;
  const Bounds bounds_;
  const NetworkShape shape_;
  const int paths_each_;
  ConnectTimeCheck connect_time_;
  FailoverTimeCheck failover_time_;
  HeartbeatCheck heartbeat_;
  DisconnectCheck disconnects_;
  RetryCheck retries_;
  ConsequenceCheck consequences_;
  std::vector<ServerSettings> servers_;
  std::uint64_t breaks_[max_paths]{};
  TaskId owners_[max_paths]{};   // Of each client: who is opening or closing its session.
  int due_errors_[max_paths]{};  // Of each client: what the caller of its open has run out of.
  PerEnd<std::string_view> last_errors_;
  PathSet opening_ = 0;
  WaitQueue stirred_;
  std::uint64_t stirs_ = 0;
  // siw keeps a caller inside some CM calls for up to minutes, and no stack can interrupt that.
  int blocked_calls_ = 0;
  Time blocked_since_{};
  Duration blocked_{};
};

}  // namespace verbstorm::scenario
