#include "sim/targets/rtrs/search/draw_scenario.hpp"

#include <cerrno>

#include "sim/targets/rtrs/search/draw_fault.hpp"

namespace verbstorm::scenario {
namespace {

// Timeouts stay within a few tens of heartbeats, which bounds the cost of a run, and long enough for an
// emulated machine, since real devices get the same scenarios.
ServerSettings draw_server(Dice& dice, Duration heartbeat_interval) {
  return {.queue_depth = dice.among({1, 2, 3, 4, 4, 8}),
          .chunk_size = dice.among({8192U, 8192U, 16384U}),
          .always_invalidate = dice.one_in(2),
          .heartbeat_interval = heartbeat_interval,
          .heartbeat_misses = dice.between(2, 5),
          .handshake_timeout = dice.among<Duration>({2s, 4s})};
}

Policy draw_policy(Dice& dice) {
  return dice.among({Policy::round_robin, Policy::min_inflight, Policy::min_latency});
}

ClientSettings draw_client(Dice& dice, Duration heartbeat_interval) {
  const int paths = dice.among({1, 1, 2, 2, 2, 3});
  return {.paths = paths,
          .devices = paths > 1 && dice.one_in(3) ? 1 : 0,
          .ipv6 = dice.one_in(10),
          .io_connections = dice.among({1, 1, 1, 2}),
          .poll_connections = dice.one_in(8) ? 1 : 0,
          .invalidate_reads = dice.one_in(3),
          .policy = draw_policy(dice),
          .connect_timeout = dice.among<Duration>({1s, 2s}),
          .reconnect_delay = dice.among<Duration>({50ms, 250ms, 1s, 4s}),
          .max_reconnect_attempts = dice.among({-1, -1, -1, 0, 1, 4}),
          .heartbeat_interval = heartbeat_interval,
          .heartbeat_misses = dice.between(2, 5)};
}

class StepDrawer {
 public:
  StepDrawer(Dice& dice, const Scenario& scenario)
      : dice_(dice),
        scenario_(scenario),
        faults_(dice, scenario),
        kinds_(dice, {6, 5, 2, 3, 2, 2, 3, 2, 7, 2, 3, 2, 1}),
        changes_(dice, {1, 1, 1, 1, 1}) {}

  Steps story() {
    Steps steps;
    if (dice_.one_in(6)) add_application(steps);
    add_open(steps);
    if (dice_.one_in(2)) steps.push_back({io(false)});
    for (int left = dice_.between(1, 7); left > 0; --left) add_any(steps, 0);
    steps.push_back({Converge{}});
    return steps;
  }

 private:
  static constexpr int deepest = 2;

  // In the order of the weights in kinds_.
  void add_any(Steps& steps, int depth) {
    switch (kinds_.draw(dice_)) {
      case 0:
        return steps.push_back({io(dice_.one_in(2))});
      case 1:
        return add_path_control(steps);
      case 2:
        return add_under_load(steps, {SetPolicy{draw_policy(dice_)}});
      case 3:
        return add_network_change(steps);
      case 4:
        return add_server_restart(steps);
      case 5:
        return add_application(steps);
      case 6:
        return add_scripted_peer(steps);
      case 7:
        return steps.push_back(sleep());
      case 8:
        return add_fault(steps);
      case 9:
        return add_reopen(steps);
      case 10:
        return add_parallel(steps, depth);
      case 11:
        return add_stall(steps);
      default:
        return add_repeat(steps, depth);
    }
  }

  int path() { return dice_.below(scenario_.client.paths); }

  Step sleep() {
    if (dice_.one_in(6)) return {Sleep{scenario_.client.heartbeat_interval * dice_.between(8, 80)}};
    return {Sleep{faults_.duration()}};
  }

  Io io(bool wait) {
    return {.count = dice_.among({1, 2, 4, 8, 16, 24}),
            .size = dice_.among({0U, 1U, 61U, 512U, 512U, 4096U}),
            .depth = dice_.between(1, scenario_.server.queue_depth + 1),
            .mix = dice_.among({Io::Mix::write, Io::Mix::read, Io::Mix::both, Io::Mix::both}),
            .segments = dice_.among({1, 1, 2, 3}),
            .zero_copy = dice_.one_in(3),
            .via = dice_.one_in(4) ? dice_.among({Io::Via::admin, Io::Via::polled}) : Io::Via::io,
            .wait = wait};
  }

  // An operation on an idle session meets little of the code that it could break.
  void add_under_load(Steps& steps, Step step) {
    if (dice_.one_in(2)) steps.push_back({io(false)});
    steps.push_back(std::move(step));
  }

  void add_open(Steps& steps) {
    const bool faulty = dice_.one_in(2);
    if (faulty) steps.push_back({Inject{faults_.while_connecting()}});
    const Open open{.paths = dice_.one_in(8) ? 1 + path() : 0};
    steps.push_back({open});
    if (faulty) steps.push_back({open});  // If the first failed, the steps that follow still get a session.
  }

  void add_reopen(Steps& steps) {
    add_under_load(steps, {Close{}});
    if (!dice_.one_in(4)) add_open(steps);
  }

  void add_path_control(Steps& steps) {
    using Verb = PathControl::Verb;
    PathControl control{dice_.among({Verb::add_path, Verb::remove_path, Verb::disconnect, Verb::reconnect}),
                        path()};
    if (control.verb == Verb::disconnect && dice_.one_in(2)) control.side = Side::server;
    if (control.verb == Verb::add_path) add_under_load(steps, {PathControl{Verb::remove_path, control.path}});
    add_under_load(steps, {control});
  }

  void add_network_change(Steps& steps) {
    using Verb = NetworkChange::Verb;
    static constexpr std::pair<Verb, Verb> breaks_and_mends[] = {{Verb::link_down, Verb::link_up},
                                                                 {Verb::remove_route, Verb::add_route},
                                                                 {Verb::remove_device, Verb::add_device},
                                                                 {Verb::blackhole, Verb::heal},
                                                                 {Verb::loss, Verb::heal}};
    const auto [harm, mend] = breaks_and_mends[changes_.draw(dice_)];
    NetworkChange change{harm, path(), dice_.among({Side::client, Side::server})};
    if (harm == Verb::loss) change.percent = dice_.among({5, 20, 50});
    change.one_way = mend == Verb::heal && dice_.one_in(2);
    change.hardware = harm == Verb::remove_device && dice_.one_in(2);
    add_under_load(steps, {change});
    if (!dice_.one_in(4)) steps.push_back(sleep());
    if (dice_.one_in(2)) steps.push_back({NetworkChange{mend, change.path, change.side}});
  }

  void add_server_restart(Steps& steps) {
    add_under_load(steps, {StopServer{}});
    if (dice_.one_in(3)) steps.push_back(sleep());
    if (dice_.one_in(4)) steps.push_back({Inject{faults_.while_connecting()}});
    StartServer start;
    if (dice_.one_in(2)) start.settings = draw_server(dice_, scenario_.server.heartbeat_interval);
    if (!dice_.one_in(6)) steps.push_back({start});
  }

  void add_application(Steps& steps) {
    Application application;
    if (!dice_.one_in(4)) application.delay = faults_.duration();
    if (dice_.one_in(5)) application.fail_requests = EIO;
    if (dice_.one_in(8)) application.refuse_sessions = EACCES;
    steps.push_back({application});
  }

  // Some requests stay on the server while the client is disturbed and comes back to the same blocks.
  void add_stall(Steps& steps) {
    using Verb = PathControl::Verb;
    Io load = io(false);
    const int first = path();
    if (!dice_.one_in(4)) load.size = std::max(load.size, 1U);
    if (!dice_.one_in(4)) load.mix = Io::Mix::write;
    // Requests that are ahead, and soon done, give the stalled ones other permits than a later load will
    // take.
    if (!dice_.one_in(3))
      steps.insert(
          steps.end(),
          {{Application{1ms}}, {Io{.size = 2, .mix = Io::Mix::read, .wait = false}}, {Sleep{500us}}});
    if (dice_.one_in(2)) load.count = 1;
    steps.insert(steps.end(), {{Application{scenario_.client.heartbeat_interval * dice_.between(1, 8)}},
                               {load},
                               {Sleep{1ms}},
                               {Application{dice_.among<Duration>({10us, 1ms})}}});
    const bool silent = dice_.one_in(2);
    if (silent) steps.push_back({NetworkChange{NetworkChange::Verb::blackhole, first}});
    if (dice_.one_in(3)) {
      add_reopen(steps);
    } else {
      for (int each = 0; each < scenario_.client.paths; ++each)
        steps.push_back({PathControl{Verb::disconnect, each}});
      steps.push_back({PathControl{Verb::reconnect, path()}});
    }
    load.wait = true;
    load.depth = dice_.between(1, load.depth);
    steps.insert(steps.end(), {{WaitIo{}}, {load}});
    if (silent) steps.push_back({NetworkChange{NetworkChange::Verb::heal, first}});
  }

  // A fault needs something to strike.
  void add_fault(Steps& steps) {
    if (dice_.one_in(3)) {
      steps.push_back({Inject{faults_.while_connecting()}});
      return add_under_load(steps, {PathControl{PathControl::Verb::reconnect, path()}});
    }
    steps.push_back({Inject{faults_.at_any_time()}});
    if (!dice_.one_in(4)) steps.push_back({io(dice_.one_in(2))});
    if (dice_.one_in(3)) add_path_control(steps);
  }

  Mutation mutation(Side role) {
    PeerField field = dice_.among(peer_fields());
    while (sender(field.message) != role) field = dice_.among(peer_fields());
    const int nth = dice_.among({1, 1, 2});
    if (dice_.one_in(2)) {
      return {dice_.among({Mutation::How::omit, Mutation::How::repeat, Mutation::How::late}), field.message,
              nth};
    }
    const ServerSettings& server = scenario_.server;
    const std::uint32_t edge = dice_.among({0U, 1U, static_cast<std::uint32_t>(server.queue_depth), 4096U,
                                            server.chunk_size, field.highest / 2 + 1, field.highest});
    return {Mutation::How::set, field.message, nth, field.field,
            std::min(edge + dice_.among({0U, 0U, 1U, UINT32_MAX}), field.highest)};
  }

  void add_scripted_peer(Steps& steps) {
    ScriptedPeer peer{.role = dice_.among({Side::client, Side::server})};
    if (peer.role == Side::client) peer.path = path();
    for (int left = dice_.small(3); left > 0; --left) peer.mutations.push_back(mutation(peer.role));
    if (peer.role == Side::client) return steps.push_back({peer});
    if (dice_.one_in(2)) {
      steps.insert(steps.end(), {{Close{}}, {peer}, {Open{}}});
    } else {
      steps.insert(steps.end(), {{peer}, {PathControl{PathControl::Verb::reconnect, path()}}});
    }
    steps.push_back({io(false)});
  }

  Steps few(int depth) {
    Steps steps;
    for (int left = dice_.between(1, 2); left > 0; --left) add_any(steps, depth + 1);
    return steps;
  }

  void add_parallel(Steps& steps, int depth) {
    if (depth >= deepest) return steps.push_back({io(true)});
    Parallel parallel;
    for (int left = depth == 0 ? dice_.between(2, 3) : 2; left > 0; --left)
      parallel.branches.push_back(few(deepest));
    steps.push_back({std::move(parallel)});
  }

  void add_repeat(Steps& steps, int depth) {
    if (depth > 0) return steps.push_back({io(true)});
    steps.push_back({Repeat{dice_.between(2, 4), few(depth)}});
  }

  Dice& dice_;
  const Scenario& scenario_;
  FaultDrawer faults_;
  Swarm kinds_;
  Swarm changes_;
};

}  // namespace

Scenario draw_scenario(Dice& dice) {
  const auto heartbeat_interval = dice.among<Duration>({200ms, 500ms, 1s});
  Scenario scenario{.profile = dice.among({"strict", "strict", "strict", "strict", "rxe", "siw"}),
                    .lenient = true};
  scenario.server = draw_server(dice, dice.one_in(4) ? 2 * heartbeat_interval : heartbeat_interval);
  scenario.client = draw_client(dice, dice.one_in(4) ? 2 * heartbeat_interval : heartbeat_interval);
  scenario.steps = StepDrawer(dice, scenario).story();
  return scenario;
}

}  // namespace verbstorm::scenario
