#include "sim/targets/rtrs/search/simplify.hpp"

#include <functional>

#include "sim/run/target.hpp"

namespace verbstorm::scenario {
namespace {

using run::without;

// Offers copies of a value that differ from it in one member.
template <typename Value>
class Variations {
 public:
  Variations(const Value& value, std::function<void(Value)> offer)
      : value_(value), offer_(std::move(offer)) {}

  template <typename Member>
  void set(Member Value::* member, std::type_identity_t<Member> simplest) {
    if (value_.*member == simplest) return;
    Value copy = value_;
    copy.*member = std::move(simplest);
    offer_(std::move(copy));
  }
  template <typename... Members>
  void reset(Members Value::*... members) {
    (set(members, Value{}.*members), ...);
  }
  template <typename Member>
  void lower(Member Value::* member, std::type_identity_t<Member> least) {
    set(member, least);
    if (const Member half = value_.*member / 2; half > least) set(member, half);
  }

 private:
  const Value& value_;
  std::function<void(Value)> offer_;
};

void vary(const faults::Fault& fault, const std::function<void(faults::Fault)>& offer) {
  Variations variations(fault, offer);
  if (fault.nth.last != fault.nth.first)
    variations.set(&faults::Fault::nth, {fault.nth.first, fault.nth.first});
  if (fault.nth.last == fault.nth.first) variations.reset(&faults::Fault::nth);
  variations.reset(&faults::Fault::path);
}

using OfferStep = std::function<void(Step)>;
using OfferSteps = std::function<void(Steps)>;
void cut(const Steps& steps, const OfferSteps& offer);
void soften(const Steps& steps, const OfferSteps& offer);

template <typename Action>
Variations<Action> variations_of(const Action& action, const OfferStep& offer) {
  return {action, [&offer](Action varied) { offer({std::move(varied)}); }};
}

// Applies `change` to each list of steps inside `step`.
void inside(const Step& step, void (*change)(const Steps&, const OfferSteps&), const OfferStep& offer) {
  if (const auto* repeat = std::get_if<Repeat>(&step.action)) {
    change(repeat->steps, [&](Steps steps) {
      if (!steps.empty()) offer({Repeat{repeat->times, std::move(steps)}});
    });
  } else if (const auto* parallel = std::get_if<Parallel>(&step.action)) {
    for (std::size_t i = 0; i < parallel->branches.size(); ++i) {
      change(parallel->branches[i], [&](Steps steps) {
        Parallel varied = *parallel;
        varied.branches[i] = std::move(steps);
        std::erase(varied.branches, Steps{});
        if (varied.branches.size() > 1) offer({std::move(varied)});
      });
    }
  }
}

Steps replaced(const Steps& steps, std::size_t index, const Steps& replacement) {
  Steps result = steps;
  const auto place = result.erase(result.begin() + static_cast<std::ptrdiff_t>(index));
  result.insert(place, replacement.begin(), replacement.end());
  return result;
}

// Fewer steps.
void cut(const Steps& steps, const OfferSteps& offer) {
  run::offer_cuts(steps, offer);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (const auto* repeat = std::get_if<Repeat>(&steps[i].action)) offer(replaced(steps, i, repeat->steps));
    if (const auto* parallel = std::get_if<Parallel>(&steps[i].action)) {
      Steps in_turn;
      for (const Steps& branch : parallel->branches) {
        offer(replaced(steps, i, branch));
        in_turn.insert(in_turn.end(), branch.begin(), branch.end());
      }
      offer(replaced(steps, i, in_turn));
    }
    inside(steps[i], cut, [&](Step step) { offer(replaced(steps, i, {std::move(step)})); });
  }
}

void vary(const Step& step, const OfferStep& offer) {
  if (const auto* io = std::get_if<Io>(&step.action)) {
    auto variations = variations_of(*io, offer);
    variations.lower(&Io::count, 1);
    variations.reset(&Io::depth, &Io::segments, &Io::size, &Io::mix, &Io::zero_copy, &Io::via, &Io::wait,
                     &Io::client, &Io::header, &Io::at);
  } else if (const auto* inject = std::get_if<Inject>(&step.action)) {
    vary(inject->fault, [&](faults::Fault fault) { offer({Inject{std::move(fault)}}); });
  } else if (const auto* repeat = std::get_if<Repeat>(&step.action)) {
    variations_of(*repeat, offer).lower(&Repeat::times, 2);
  } else if (const auto* open = std::get_if<Open>(&step.action)) {
    variations_of(*open, offer)
        .reset(&Open::paths, &Open::client, &Open::server, &Open::name, &Open::device, &Open::access);
  } else if (const auto* disk = std::get_if<Disk>(&step.action)) {
    variations_of(*disk, offer)
        .reset(&Disk::delay, &Disk::fail, &Disk::times, &Disk::short_transfers, &Disk::cold,
               &Disk::truncated);
  } else if (const auto* start = std::get_if<StartServer>(&step.action)) {
    variations_of(*start, offer).reset(&StartServer::settings);
  } else if (const auto* application = std::get_if<Application>(&step.action)) {
    variations_of(*application, offer)
        .reset(&Application::delay, &Application::fail_requests, &Application::refuse_sessions,
               &Application::fail_by);
  } else if (const auto* change = std::get_if<NetworkChange>(&step.action)) {
    variations_of(*change, offer)
        .reset(&NetworkChange::hardware, &NetworkChange::one_way, &NetworkChange::path);
  } else if (const auto* control = std::get_if<PathControl>(&step.action)) {
    variations_of(*control, offer).reset(&PathControl::path);
  } else if (const auto* peer = std::get_if<ScriptedPeer>(&step.action)) {
    auto variations = variations_of(*peer, offer);
    variations.reset(&ScriptedPeer::path, &ScriptedPeer::rounds);
    for (std::size_t i = 0; i < peer->mutations.size(); ++i)
      variations.set(&ScriptedPeer::mutations, without(peer->mutations, i, 1));
  }
  inside(step, soften, offer);
}

// The same steps, with plainer values.
void soften(const Steps& steps, const OfferSteps& offer) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    vary(steps[i], [&](Step step) { offer(replaced(steps, i, {std::move(step)})); });
  }
}

struct Needs {
  int paths = 1;
  std::uint32_t io_size = 0;
  int clients = 1;
  bool second_server = false;
};

Needs needs_of(const Scenario& scenario) {
  Needs needs{std::max(1, scenario.client.devices)};
  for (const faults::Fault& fault : scenario.faults) needs.paths = std::max(needs.paths, fault.path + 1);
  for_each_step(scenario.steps, [&](const Step& step) {
    std::visit(
        [&](const auto& action) {
          if constexpr (requires { action.path; }) needs.paths = std::max(needs.paths, action.path + 1);
          if constexpr (requires { action.paths; }) needs.paths = std::max(needs.paths, action.paths);
          if constexpr (requires { action.client; })
            needs.clients = std::max(needs.clients, action.client + 1);
          if constexpr (requires { action.server; }) needs.second_server |= action.server > 0;
          if constexpr (requires { action.fault; })
            needs.paths = std::max(needs.paths, action.fault.path + 1);
          if constexpr (requires { action.size; }) needs.io_size = std::max(needs.io_size, action.size);
        },
        step.action);
  });
  return needs;
}

void vary_settings(const Scenario& scenario, Variations<Scenario>& whole) {
  const Needs needs = needs_of(scenario);
  Variations<ClientSettings> client(scenario.client,
                                    [&](ClientSettings varied) { whole.set(&Scenario::client, varied); });
  if (scenario.clients > needs.clients && scenario.all_paths() - scenario.client.paths >= needs.paths)
    whole.set(&Scenario::clients, scenario.clients - 1);
  if (!needs.second_server) whole.reset(&Scenario::servers);
  if (scenario.client.paths > std::max(1, scenario.client.devices) &&
      scenario.all_paths() - scenario.clients >= needs.paths)
    client.set(&ClientSettings::paths, scenario.client.paths - 1);
  client.reset(&ClientSettings::devices, &ClientSettings::ipv6, &ClientSettings::io_connections,
               &ClientSettings::poll_connections, &ClientSettings::invalidate_reads,
               &ClientSettings::number_requests, &ClientSettings::policy, &ClientSettings::connect_timeout,
               &ClientSettings::reconnect_delay, &ClientSettings::max_reconnect_attempts,
               &ClientSettings::heartbeat_interval, &ClientSettings::heartbeat_misses);
  Variations<ServerSettings> server(scenario.server,
                                    [&](ServerSettings varied) { whole.set(&Scenario::server, varied); });
  if (needs.io_size <= ServerSettings{}.chunk_size / 2) server.reset(&ServerSettings::chunk_size);
  server.reset(&ServerSettings::queue_depth, &ServerSettings::always_invalidate,
               &ServerSettings::heartbeat_interval, &ServerSettings::heartbeat_misses,
               &ServerSettings::handshake_timeout, &ServerSettings::in_memory);
}

}  // namespace

std::vector<Scenario> simpler(const Scenario& scenario) {
  std::vector<Scenario> all;
  Variations<Scenario> whole(scenario, [&](Scenario varied) { all.push_back(std::move(varied)); });
  const OfferSteps with_steps = [&](Steps steps) {
    if (!steps.empty()) whole.set(&Scenario::steps, std::move(steps));
  };
  cut(scenario.steps, with_steps);
  for (std::size_t i = 0; i < scenario.faults.size(); ++i)
    whole.set(&Scenario::faults, without(scenario.faults, i, 1));
  vary_settings(scenario, whole);
  soften(scenario.steps, with_steps);
  return all;
}

std::size_t size_of(const Scenario& scenario) {
  std::size_t size = scenario.faults.size();
  for_each_step(scenario.steps, [&](const Step& /*step*/) { ++size; });
  return size;
}

}  // namespace verbstorm::scenario
