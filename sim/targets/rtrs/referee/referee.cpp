#include "sim/targets/rtrs/referee/referee.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "sim/core/units.hpp"
#include "sim/faults/names.hpp"
#include "sim/targets/rtrs/referee/transitions.hpp"

namespace verbstorm::scenario {
namespace {

constexpr auto device_removal = faults::Point::event(RDMA_CM_EVENT_DEVICE_REMOVAL);

bool may_block(Op op) {
  return op == Op::rdma_connect || op == Op::rdma_disconnect || op == Op::rdma_destroy_id;
}

// How far a fault reaches.
enum class Harm : std::uint8_t {
  none,
  path,    // The stack is told, and may give the connection up.
  qp,      // A QP goes into error, perhaps with nothing to show for it.
  device,  // So does every QP on the device.
};

Harm harm_of(ibv_event_type event) {
  switch (event) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
      return Harm::qp;
    case IBV_EVENT_DEVICE_FATAL:
      return Harm::device;
    default:
      return Harm::none;  // The rest are only news.
  }
}

Harm harm_of(const faults::Action& action) {
  if (faults::only_delays(action)) return Harm::none;
  if (const auto* async = std::get_if<faults::RaiseAsync>(&action)) return harm_of(async->event);
  if (std::holds_alternative<faults::RaiseQpError>(action)) return Harm::qp;
  const auto* become = std::get_if<faults::BecomeEvent>(&action);
  const auto* raise = std::get_if<faults::RaiseEvent>(&action);
  const bool removes = (become != nullptr && become->event == RDMA_CM_EVENT_DEVICE_REMOVAL) ||
                       (raise != nullptr && raise->event == RDMA_CM_EVENT_DEVICE_REMOVAL);
  return removes ? Harm::device : Harm::path;
}

// What fails here keeps a connection from being made, or an event from being fetched just now.
bool spares_connected_paths(const faults::Fault& fault) {
  constexpr Op ops[] = {
      Op::rdma_get_cm_event, Op::rdma_create_event_channel, Op::rdma_create_id,     Op::rdma_bind_addr,
      Op::rdma_listen,       Op::rdma_resolve_addr,         Op::rdma_resolve_route, Op::rdma_connect};
  return std::holds_alternative<faults::Fail>(fault.action) &&
         std::ranges::any_of(ops, [&](Op op) { return fault.at == faults::Point::call(op); });
}

}  // namespace

std::string rounded(Duration duration) {
  return fmt::format("{:.3f} s", std::chrono::duration<double>(duration).count());
}

Referee::Referee(const Scenario& scenario, Stage& stage)
    : report_([&stage](std::string_view kind, std::string message) {
        stage.recorder.report({.kind = std::string(kind), .message = std::move(message)});
      }),
      requests(report_, !scenario.client.number_requests && scenario.client.paths > 1),
      data(report_, !uses_kernel(scenario), scenario.server.implementation == Implementation::user),
      links(report_),
      setup(report_),
      stage_(stage),
      environment_(stage.environment),
      bounds_(scenario, simulated() ? simulated_slack : real_slack),
      shape_(network_shape(scenario)),
      paths_each_(scenario.client.paths),
      connect_time_(report_, simulated() ? bounds_.slack
                                         : std::max<Duration>(scenario.client.connect_timeout * 9 / 10, 3s)),
      failover_time_(report_, simulated() ? bounds_.slack : 3s),
      heartbeat_(report_, bounds_.slack),
      disconnects_(report_, bounds_.slack),
      retries_(report_, scenario.client, simulated() ? bounds_.close : Duration::max()),
      consequences_(report_, simulated() ? bounds_.slack : Duration::max()),
      servers_(static_cast<std::size_t>(scenario.servers), scenario.server) {
  allow_silence(Side::client, scenario.client.heartbeat_interval, scenario.client.heartbeat_misses);
  disconnects_.tolerate(bounds_.shortest_timer / 2);
  // The kernel makes no notes, so what it does to a path cannot be explained.
  if (uses_kernel(scenario)) disconnects_.begin_cause(every_path);
  stage_.referee = this;
  stage_.pipeline.watch(this);
}

Referee::~Referee() {
  stage_.pipeline.watch(nullptr);
  stage_.referee = nullptr;
}

Clocks Referee::clocks() {
  const Duration injected = environment_.injected_delay();
  const Time real = environment_.now();
  return {real, (blocked_calls_ > 0 ? blocked_since_ : real - injected) - blocked_, real - injected};
}

Clocks Referee::now() {
  const std::lock_guard guard(*this);
  return clocks();
}

void Referee::report(std::string_view kind, std::string message) {
  const std::lock_guard guard(*this);
  report_(kind, std::move(message));
}

void Referee::stir() {
  ++stirs_;
  if (stirred_.waiters > 0) environment_.notify_all(stirred_);
}

bool Referee::await(Duration patience, const std::function<bool()>& condition, Time Clocks::* clock) {
  constexpr Duration shortest_nap = 200us;
  const Duration longest_nap = simulated() ? Duration(4s) : 50ms;
  std::unique_lock guard(*this);
  const Time deadline = clocks().*clock + patience;
  for (Duration nap = shortest_nap;;) {
    const std::uint64_t seen = stirs_;
    const bool last_try = clocks().*clock >= deadline;
    guard.unlock();
    if (condition()) return true;
    if (last_try) return false;
    guard.lock();
    const Clocks start = clocks();
    if (stirs_ == seen && start.*clock < deadline) {
      // The clock may be standing still, so a short remainder must not make this spin.
      const Duration left = std::max(deadline - start.*clock, nap / 4);
      environment_.wait(stirred_, start.real + std::min(nap, left), {"the stack to reach a state"});
    }
    nap = stirs_ == seen ? std::min(4 * nap, longest_nap) : shortest_nap;
  }
}

void Referee::closed(std::string_view call, Time net_start, int paths, Duration more) {
  const std::lock_guard guard(*this);
  // A peer that nothing troubles confirms a disconnect at once.
  const Duration each =
      simulated() && !excuses.disturbed && !excuses.met_script ? bounds_.slack : bounds_.close;
  check_close_time(call, clocks().net - net_start, paths * each + more, report_);
}

Referee::Cause::Cause(Referee& referee, PathSet paths, RetryCheck::Wish wish)
    : referee_(referee), paths_(paths), wish_(wish) {
  const std::lock_guard guard(referee_);
  referee_.disconnects_.begin_cause(paths_);
  referee_.retries_.wished(wish_, paths_, 1);
}

Referee::Cause::~Cause() {
  const std::lock_guard guard(referee_);
  referee_.disconnects_.end_cause(paths_, referee_.clocks());
  referee_.retries_.wished(wish_, paths_, -1);
}

void Referee::momentary_cause(PathSet paths) {
  disconnects_.begin_cause(paths);
  disconnects_.end_cause(paths, clocks());
}

// An open that fails closes the paths that it has connected.
void Referee::opening(int client) {
  opening_ |= paths_of(client);
  retries_.wished(RetryCheck::Wish::close, paths_of(client), 1);
  links.client_opening(client);
  owners_[client] = environment_.task();
  due_errors_[client] = 0;
}

void Referee::opened(int client, int error) {
  opening_ &= ~paths_of(client);
  retries_.wished(RetryCheck::Wish::close, paths_of(client), -1);
  owners_[client] = 0;
  if (const int due = due_errors_[client]; due != 0 && error != due) {
    report_(error == 0 ? "unreported-failure" : "wrong-error",
            fmt::format("an open met {}, and returned {}", errno_name(due),
                        error == 0 ? "success" : errno_name(error)));
  }
}

void Referee::closing(int client, bool now) {
  owners_[client] = now ? environment_.task() : 0;
}

// A note does not say which server it comes from, so the less patient one sets the bound.
void Referee::server_starting(int server, const ServerSettings& settings) {
  servers_[static_cast<std::size_t>(server)] = settings;
  const ServerSettings& strictest = *std::ranges::min_element(servers_, {}, [](const ServerSettings& each) {
    return each.heartbeat_interval * (each.heartbeat_misses + 1);
  });
  allow_silence(Side::server, strictest.heartbeat_interval, strictest.heartbeat_misses);
}

// The stack promises one interval more than its misses, which only virtual time is exact enough to hold it
// to.
void Referee::allow_silence(Side side, Duration interval, int misses) {
  heartbeat_.configure(side, interval, simulated() ? misses + 1 : misses);
}

bool Referee::connected_since(int client, Time net) const {
  for (int path = client * paths_each_; path < (client + 1) * paths_each_; ++path) {
    if (retries_.connected_since(path) < net) return true;
  }
  return false;
}

bool Referee::is_calm(int client) const {
  for (int path = client * paths_each_; path < (client + 1) * paths_each_; ++path) {
    if (disconnects_.disturbed(path)) return false;
  }
  return ((excuses.scripted() | excuses.lost_requests()) & paths_of(client)) == 0;
}

bool Referee::runs_out(RunOut::Resource resource, bool vital) {
  const Label label = environment_.label();
  const std::lock_guard guard(*this);
  RunOut& shortage = shortages[static_cast<std::size_t>(resource)];
  if (shortage.times == 0 || (shortage.nth > 1 && shortage.nth-- > 0)) return false;
  --shortage.times;
  const char* what = resource == RunOut::Resource::threads ? "starting a thread" : "opening a descriptor";
  stage_.recorder.record(1, [&] {
    return TraceLine{.kind = TraceKind::fault, .text = what, .remark = "there is none to be had"};
  });
  excuses.disturbed = excuses.ran_out = true;
  for (int client = 0; client < max_paths; ++client) {
    if (owners_[client] == environment_.task())
      due_errors_[client] = resource == RunOut::Resource::threads ? EAGAIN : EMFILE;
  }
  if (vital && on_a_path(label)) {
    momentary_cause(only(label.path));
    consequences_.failed(what, label, environment_.task(), clocks());
  }
  return true;
}

void Referee::observe(const rtrs::rt::Note& note, Label label) {
  const std::lock_guard guard(*this);
  if (note.what == rtrs::rt::Note::What::state) {
    state_changed(note, label);
  } else if (note.what == rtrs::rt::Note::What::timed_out) {
    connect_time_.timed_out(label, clocks());
  } else if (note.what == rtrs::rt::Note::What::failover) {
    failover_time_.failed_over(clocks());
  } else if (note.what == rtrs::rt::Note::What::heartbeat_lost) {
    heartbeat_.lost(label, clocks());
    // A real machine holds threads back too, and does not say so.
    if (!simulated()) momentary_cause(only(label.path));
  } else if (note.what == rtrs::rt::Note::What::path_failed && on_a_path(label)) {
    last_errors_[label] = note.to;
    consequences_.noted_error(environment_.task());
  }
  stir();
}

void Referee::state_changed(const rtrs::rt::Note& note, Label label) {
  const LegalTransition* legal = check_transition(label, note.from, note.to, report_);
  if (legal == nullptr) return;
  stage_.recorder.journal().reached("transition", legal->text);
  const Transition change{label, legal->from, legal->to};
  const Clocks when = clocks();
  if (!on_a_path(label)) return;
  const int client = label.path / paths_each_;
  const bool broke = label.side == Side::client ? environment_.task() != owners_[client]
                                                : retries_.connected_since(label.path) != never;
  if (change.from == State::connected && broke) ++breaks_[client];
  if (label.side == Side::client) {
    if (change.from == State::connected) requests.path_failed(client);
    if (change.to == State::closing && (opening_ & only(label.path)) != 0) momentary_cause(only(label.path));
    if (change.to == State::connecting) excuses.new_life(label.path);
    if (change.to == State::closed) excuses.end_life(label.path);
  }
  retries_.changed(change, (excuses.unfit & only(label.path)) != 0, when);
  consequences_.changed(change, environment_.task(), when);
  setup.changed(change);
  failover_time_.changed(change, when);
  heartbeat_.changed(change, environment_.task(), when);
  disconnects_.changed(change, when);
}

void Referee::calling(Op op, Label label) {
  // Most calls are these, and no check cares for them until they fail.
  if (op == Op::ibv_poll_cq || op == Op::ibv_get_cq_event || op == Op::ibv_ack_cq_events ||
      op == Op::rdma_ack_cm_event)
    return;
  const TaskId task = environment_.task();
  connect_time_.calling(op, label);
  consequences_.calling(op, label, task);
  if (label.side != Side::none) setup.calling(op, task);
  const bool by_client = label.side == Side::client && on_a_path(label);
  if (op == Op::rdma_resolve_addr && by_client) {
    disconnects_.connecting(label, clocks());
    if (!excuses.alive(label.path)) excuses.new_life(label.path);
  }
  // A request can still board a path just after the note that it has failed, but not after this.
  if (op == Op::rdma_destroy_qp && by_client) requests.path_failed(label.path / paths_each_);
  if (may_block(op) && blocked_calls_++ == 0) {
    blocked_since_ = environment_.now() - environment_.injected_delay();
  }
}

void Referee::returned(Op op, Label label, int error) {
  if (error != 0) {
    connect_time_.failed(op, label, clocks());
    if (consequences_.is_vital(op, error, label, environment_.task()))
      consequences_.failed(name(op), label, environment_.task(), clocks());
  }
  if (label.side != Side::none && (error != 0 || setup.misses_any()))
    setup.returned(op, environment_.task(), error);
  if (may_block(op) && --blocked_calls_ == 0) {
    blocked_ += environment_.now() - environment_.injected_delay() - blocked_since_;
  }
}

void Referee::delivered(faults::Point point, Label label, bool ok) {
  if (point.kind == faults::Point::Kind::event) {
    connect_time_.answered(faults::name(point), label, clocks());
    if (point == device_removal) retries_.device_removed(label);
  } else if (ok && point.queue() == faults::Point::Queue::receive) {
    const Clocks when = clocks();
    connect_time_.answered("a message", label, when);
    heartbeat_.received(label, environment_.task(), when);
  }
}

void Referee::fired(const faults::Fault& fault, Label label) {
  excuses.disturbed = true;
  if (fault.at == faults::Point::alloc() && std::holds_alternative<faults::Fail>(fault.action))
    consequences_.failed("an allocation", label, environment_.task(), clocks());
  const Harm harm = harm_of(fault.action);
  if (harm == Harm::none || spares_connected_paths(fault)) return;
  const PathSet struck = harm == Harm::device ? sharing_link(shape_, label.path) : only(label.path);
  momentary_cause(struck);
  excuses.lost_removal |= fault.at == device_removal;
  if (harm >= Harm::qp) excuses.swallow(struck);
}

}  // namespace verbstorm::scenario
