#include "sim/targets/rtrs/search/draw_scenario.hpp"

#include <algorithm>
#include <cerrno>

#include "sim/targets/rtrs/search/draw_fault.hpp"
#include "sim/targets/rtrs/search/draw_peer.hpp"
#include "sim/targets/rtrs/search/draw_rnbd.hpp"
#include "sim/targets/rtrs/search/draw_settings.hpp"

namespace verbstorm::scenario {
namespace {

class StepDrawer {
 public:
  StepDrawer(Dice& dice, const Scenario& scenario)
      : dice_(dice),
        scenario_(scenario),
        faults_(dice, scenario),
        kinds_(dice, {is_rnbd() ? 10 : 6, 5, 2, 3, 2, is_rnbd() ? 6 : 2, is_rnbd() ? 2 : 5, 2, 7,
                      is_rnbd() ? 4 : 2, 3, 4, 1, 5, 2}),
        changes_(dice, {1, 1, 1, 1, 1}) {}

  Steps story() {
    Steps steps;
    // What is sound must be accepted only while nothing has troubled the run.
    if (dice_.one_in(8)) add_first_visitors(steps);
    if (dice_.one_in(6)) add_application(steps);
    for (client_ = 0; client_ < scenario_.clients; ++client_) {
      add_open(steps);
      if (dice_.one_in(2)) steps.push_back({io(false)});
    }
    for (int left = dice_.between(1, 7); left > 0; --left) add_any(steps, 0);
    steps.push_back({Converge{}});
    return steps;
  }

 private:
  static constexpr int deepest = 2;

  // In the order of the weights in kinds_.
  void add_any(Steps& steps, int depth) {
    client_ = dice_.below(scenario_.clients);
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
      case 12:
        return add_repeat(steps, depth);
      case 13:
        return add_race(steps, depth);
      default:
        return dice_.one_in(2) && depth == 0 ? add_watched(steps) : add_probe(steps);
    }
  }

  [[nodiscard]] bool is_rnbd() const { return scenario_.service == Service::rnbd; }
  [[nodiscard]] int first_path() const { return client_ * scenario_.client.paths; }
  int path() { return first_path() + dice_.below(scenario_.client.paths); }
  int server() { return dice_.below(scenario_.servers); }

  Step sleep() {
    // The hundredth failed reconnect costs as much as the first, and shows nothing new.
    const ClientSettings& client = scenario_.client;
    if (dice_.one_in(6))
      return {Sleep{std::min(client.heartbeat_interval, client.reconnect_delay) * dice_.between(8, 40)}};
    return {Sleep{faults_.duration()}};
  }

  Io io(bool wait) {
    const std::uint32_t room = scenario_.server.chunk_size - header_room;
    Io load{.count = dice_.among({1, 2, 4, 8, 16, 24}),
            .size = dice_.among({0U, 1U, 61U, 512U, 512U, 512U, 4096U, room}),
            .depth = dice_.between(1, scenario_.server.queue_depth + 1),
            .mix = dice_.among({Io::Mix::write, Io::Mix::read, Io::Mix::both, Io::Mix::both}),
            .segments = dice_.one_in(8) ? dice_.among({5, 6, 128}) : dice_.among({1, 1, 2, 3}),
            .zero_copy = dice_.one_in(3),
            .via = dice_.one_in(4) ? dice_.among({Io::Via::admin, Io::Via::polled}) : Io::Via::io,
            .wait = wait,
            .client = client_};
    if (dice_.one_in(12)) load.header = header_room - 32;
    return is_rnbd() ? as_block_io(dice_, load, scenario_.server) : load;
  }

  // An operation on an idle session meets little of the code that it could break.
  void add_under_load(Steps& steps, Step step) {
    if (dice_.one_in(2)) steps.push_back({io(false)});
    steps.push_back(std::move(step));
  }

  Step trouble_in_connecting() {
    if (!dice_.one_in(12)) return {Inject{faults_.while_connecting()}};
    const bool threads = !dice_.one_in(3);
    return {RunOut{threads ? RunOut::Resource::threads : RunOut::Resource::descriptors,
                   dice_.between(1, threads ? 9 : 3), dice_.among({1, 1, 3})}};
  }

  Open open() {
    Open step{.paths = dice_.one_in(8) ? dice_.between(1, scenario_.client.paths) : 0,
              .client = client_,
              .server = server()};
    if (keeps_names_) step.name = dice_.one_in(3) ? "0" : std::to_string(client_);
    return is_rnbd() && shares_devices_ ? with_shared_device(dice_, step) : step;
  }

  void add_open(Steps& steps) {
    const bool faulty = dice_.one_in(2);
    if (faulty) steps.push_back(trouble_in_connecting());
    const Open step = open();
    if (is_rnbd() && dice_.one_in(6)) steps.push_back({with_odd_device(dice_, step)});
    steps.push_back({step});
    if (faulty) steps.push_back({step});  // If the first failed, the steps that follow still get a session.
  }

  void add_reopen(Steps& steps) {
    add_under_load(steps, {Close{client_}});
    if (!dice_.one_in(4)) add_open(steps);
  }

  PathControl path_control() {
    using Verb = PathControl::Verb;
    PathControl control{dice_.among({Verb::add_path, Verb::remove_path, Verb::disconnect, Verb::reconnect}),
                        path()};
    if (control.verb == Verb::disconnect && dice_.one_in(2)) control.side = Side::server;
    return control;
  }

  void add_path_control(Steps& steps) {
    using Verb = PathControl::Verb;
    const PathControl control = path_control();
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
    StartServer start{.server = server()};
    const Step stop{StopServer{dice_.one_in(4), start.server}};
    add_under_load(steps, dice_.one_in(4) ? Step{Parallel{{{stop}, {stop}}}} : stop);
    if (dice_.one_in(3)) steps.push_back(sleep());
    if (dice_.one_in(4)) steps.push_back(trouble_in_connecting());
    if (dice_.one_in(2)) start.settings = changed_server();
    if (dice_.one_in(6)) return;
    steps.push_back({start});
    // After a crash, one path may then reach the new server while another believes in the old.
    if (dice_.one_in(2)) add_under_load(steps, {PathControl{PathControl::Verb::reconnect, path()}});
    if (start.settings && start.settings->limited()) add_reopen(steps);
  }

  ServerSettings changed_server() {
    ServerSettings settings = draw_server(dice_, scenario_.server.heartbeat_interval);
    if (dice_.one_in(3)) settings.queue_depth = scenario_.server.queue_depth;
    settings.in_memory = scenario_.server.in_memory;
    settings.read_only = is_rnbd() && dice_.one_in(4);
    if (!dice_.one_in(4)) return settings;
    const int limit = dice_.below(3);
    if (limit == 0) settings.max_sessions = 1;
    if (limit == 1) settings.max_connections = dice_.between(1, 2 * scenario_.all_paths());
    if (limit == 2)
      settings.max_memory = settings.chunk_size * static_cast<std::uint32_t>(settings.queue_depth);
    return settings;
  }

  void add_application(Steps& steps) {
    if (is_rnbd()) return add_disk_trouble(steps);
    Application application;
    if (!dice_.one_in(4)) application.delay = faults_.duration();
    if (dice_.one_in(4)) application.fail_requests = dice_.among({EIO, ENOSPC});
    if (dice_.one_in(8)) application.refuse_sessions = EACCES;
    if (dice_.one_in(3))
      application.fail_by = dice_.among({Application::Manner::dropping, Application::Manner::throwing});
    steps.push_back({application});
  }

  void add_disk_trouble(Steps& steps) {
    steps.push_back({draw_disk(dice_, faults_.duration())});
    steps.push_back({io(dice_.one_in(2))});
  }

  void add_probe(Steps& steps) {
    using enum Probe::Kind;
    steps.push_back(
        {Probe{is_rnbd() && !dice_.one_in(4) ? messages : dice_.among({options, calls, calls}), client_}});
  }

  void add_watched(Steps& steps) {
    Steps watching{{Probe{Probe::Kind::state, client_}}};
    steps.push_back({Parallel{{std::move(watching), few(deepest)}}});
  }

  // What keeps requests waiting on the server.
  [[nodiscard]] Step slowness(Duration delay) const {
    return is_rnbd() ? Step{Disk{.delay = delay, .cold = true}} : Step{Application{delay}};
  }

  // Some requests stay on the server while the client is disturbed and comes back to the same blocks.
  void add_stall(Steps& steps) {
    using Verb = PathControl::Verb;
    Io load = io(false);
    const int way_back = path();
    if (!dice_.one_in(4)) load.size = std::max(load.size, 1U);
    if (!dice_.one_in(4)) load.mix = Io::Mix::write;
    // Requests that are ahead, and soon done, give the stalled ones other permits than a later load will
    // take.
    if (!dice_.one_in(3))
      steps.insert(steps.end(), {slowness(1ms),
                                 {Io{.size = 1024, .mix = Io::Mix::read, .wait = false, .client = client_}},
                                 {Sleep{500us}}});
    if (dice_.one_in(2)) load.count = 1;
    steps.insert(steps.end(), {slowness(scenario_.client.heartbeat_interval * dice_.between(1, 8)),
                               {load},
                               {Sleep{1ms}},
                               slowness(dice_.among<Duration>({10us, 1ms}))});
    // A new session needs all of its paths, so a black hole mostly keeps it from coming back.
    const bool reopens = dice_.one_in(2);
    const bool silent = dice_.below(4) < (reopens ? 1 : 3);
    if (silent) add_on_other_paths(steps, NetworkChange::Verb::blackhole, way_back);
    if (reopens) {
      add_reopen(steps);
    } else {
      for (int each = 0; each < scenario_.client.paths; ++each)
        steps.push_back({PathControl{Verb::disconnect, first_path() + each}});
      steps.push_back({PathControl{Verb::reconnect, way_back}});
    }
    load.wait = true;
    load.depth = dice_.between(1, load.depth);
    steps.insert(steps.end(), {{WaitIo{}}, {load}});
    if (silent) add_on_other_paths(steps, NetworkChange::Verb::heal, way_back);
  }

  // A client with one path has no other, and so is spared nothing.
  void add_on_other_paths(Steps& steps, NetworkChange::Verb verb, int spared) const {
    const int paths = scenario_.client.paths;
    for (int each = first_path(); each < first_path() + paths; ++each) {
      if (each != spared || paths == 1) steps.push_back({NetworkChange{verb, each}});
    }
  }

  // A fault needs something to strike.
  void add_fault(Steps& steps) {
    if (dice_.one_in(3)) {
      steps.push_back(trouble_in_connecting());
      return add_under_load(steps, {PathControl{PathControl::Verb::reconnect, path()}});
    }
    steps.push_back({Inject{faults_.at_any_time()}});
    if (!dice_.one_in(4)) steps.push_back({io(dice_.one_in(2))});
    if (dice_.one_in(3)) add_path_control(steps);
  }

  void add_scripted_client(Steps& steps) {
    ScriptedPeer peer = draw_peer(dice_, Side::client, scenario_.server);
    peer.path = path();
    peer.server = server();
    // A header can be rewritten only under a request that is kept waiting.
    const bool rewrites = std::ranges::count(peer.mutations, Mutation::How::rewrite, &Mutation::how) > 0;
    if (rewrites && !is_rnbd()) steps.push_back(slowness(1ms));
    steps.push_back({std::move(peer)});
  }

  void add_first_visitors(Steps& steps) {
    for (int left = dice_.between(2, 5); left > 0; --left) {
      if (scenario_.all_paths() > 1 || is_rnbd() || dice_.one_in(3)) {
        steps.push_back({draw_edge(dice_, Side::client, scenario_.server)});
      } else {
        steps.insert(
            steps.end(),
            {{draw_edge(dice_, Side::server, scenario_.server)}, {Open{}}, {Close{}}, {StartServer{}}});
      }
    }
  }

  void add_lying_server(Steps& steps) {
    StartServer start{scenario_.server, 0, server()};
    start.settings->lie = static_cast<ServerSettings::Lie>(
        dice_.between(1, static_cast<int>(ServerSettings::Lie::huge_device)));
    steps.insert(steps.end(), {{Close{client_}}, {start}, {Open{.client = client_, .server = start.server}}});
  }

  void add_scripted_peer(Steps& steps) {
    if (is_rnbd() ? dice_.one_in(3) : dice_.below(5) < 3) {
      for (int left = dice_.small(3); left > 0; --left) add_scripted_client(steps);
      return;
    }
    if (is_rnbd()) return add_lying_server(steps);
    ScriptedPeer peer = draw_peer(dice_, Side::server, scenario_.server);
    peer.server = server();
    if (dice_.one_in(2)) {
      steps.insert(steps.end(), {{Close{client_}}, {peer}, {Open{.client = client_, .server = peer.server}}});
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

  // Calls of one kind share the most data, and meet only if they begin at the same moment.
  void add_race(Steps& steps, int depth) {
    if (depth >= deepest) return steps.push_back({io(true)});
    const auto kind = dice_.among({Call::control, Call::control, Call::close, Call::open, Call::io});
    Parallel race;
    for (int left = dice_.between(2, 4); left > 0; --left) {
      if (kind == Call::open || dice_.one_in(2)) client_ = (client_ + 1) % scenario_.clients;
      if (kind == Call::open) steps.push_back({Close{client_}});
      const bool odd = dice_.one_in(4);
      race.branches.push_back(
          {call(odd ? dice_.among({Call::control, Call::close, Call::io, Call::probe}) : kind)});
    }
    add_under_load(steps, {std::move(race)});
    if (!dice_.one_in(4)) steps.push_back({open()});
  }

  enum class Call : std::uint8_t { control, close, open, io, probe };
  Step call(Call kind) {
    switch (kind) {
      case Call::control:
        return {path_control()};
      case Call::close:
        return {Close{client_}};
      case Call::open:
        return {open()};
      case Call::io:
        return {io(true)};
      default:
        return {Probe{Probe::Kind::calls, client_}};
    }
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
  const bool keeps_names_ = dice_.one_in(4);
  const bool shares_devices_ = dice_.one_in(2);
  int client_ = 0;  // Whose the steps are that are being drawn.
};

}  // namespace

Scenario draw_scenario(Dice& dice) {
  Scenario scenario = draw_settings(dice);
  scenario.steps = StepDrawer(dice, scenario).story();
  return scenario;
}

}  // namespace verbstorm::scenario
