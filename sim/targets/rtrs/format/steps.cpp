#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/core/units.hpp"
#include "sim/targets/rtrs/format/grammar.hpp"

namespace verbstorm::scenario::format {
namespace {

constexpr std::string_view accesses[] = {"read-write", "read-only", "migration"};
constexpr std::string_view manners[] = {"replying", "dropping", "throwing"};
constexpr std::string_view disk_calls[] = {"any", "open", "read", "write", "allocate", "sync"};
constexpr std::string_view probes[] = {"options", "calls", "messages", "state"};
constexpr std::string_view resources[] = {"threads", "descriptors"};
constexpr std::string_view states[] = {"connected", "disconnected"};

Key outcome_key(int& error) {
  const auto parse = [&error](const std::string& given) {
    error = same_word(given, "any")       ? any_error
            : same_word(given, "allowed") ? any_outcome
            : same_word(given, "none")    ? 0
                                          : parse_errno(given);
  };
  const auto print = [&error] {
    return error == any_error     ? "any"
           : error == any_outcome ? "allowed"
           : error == 0           ? "none"
                                  : errno_name(error);
  };
  return {"error",
          scalar(parse, print, {{"type", "string"}, {"examples", {"ETIMEDOUT", "any", "allowed", "none"}}}),
          "The errno expected; any for some failure; allowed for either outcome"};
}

Key path_key(int& path, const Context& context) {
  return {"path", path_codec(path, context), "The path's number, from 0"};
}

Key side_key(Side& side) {
  return {"side", side_codec(side), "Whose end of it"};
}

// Each of these returns the codec of what follows a step's name.

template <typename Bare>
  requires std::is_empty_v<Bare>
Codec argument(Bare& bare, Context& /*context*/) {
  return record(bare, {}, [](Bare&) { return Keys{}; });
}

Codec argument(Close& action, Context& context) {
  return record(action, {}, [&context](Close& close) { return Keys{client_key(close.client, context)}; });
}

Codec argument(StopServer& action, Context& context) {
  return record(action, {.crash = action.crash},
                [&context](StopServer& stop) { return Keys{server_key(stop.server, context)}; });
}

Codec argument(Open& action, Context& context) {
  return record(action, {}, [&context](Open& open) {
    const auto all_exist = [&] {
      if (context.scenario.lenient || open.paths <= context.scenario.client.paths) return;
      throw BadInput(fmt::format("the client has fewer paths; set client: {{paths: {}}}", open.paths));
    };
    const auto of_rnbd = [&] { require_service(Service::rnbd, "devices", context); };
    return Keys{
        outcome_key(open.error),
        {"paths", checked(integer(open.paths, 1, max_paths), all_exist), "Open only the first so many"},
        client_key(open.client, context),
        server_key(open.server, context),
        {"name", text(open.name), "The session's; by default one that no other has had"},
        {"device", checked(text(open.device), of_rnbd), "RNBD: a name in the server's folder"},
        {"access", checked(word(open.access, accesses), of_rnbd), "RNBD: what the device is opened for"}};
  });
}

Codec argument(PathControl& action, Context& context) {
  const auto bind = [&context](PathControl& control) {
    Keys keys{path_key(control.path, context)};
    if (control.verb == PathControl::Verb::disconnect) keys.push_back(side_key(control.side));
    keys.push_back(outcome_key(control.error));
    return keys;
  };
  return record(action, {.verb = action.verb}, bind, "path");
}

Codec argument(SetPolicy& action, Context& /*context*/) {
  return policy_codec(action.policy);
}

Codec argument(Io& action, Context& context) {
  return io_codec(action, context);
}

Codec argument(NetworkChange& action, Context& context) {
  using enum NetworkChange::Verb;
  const auto bind = [&context](NetworkChange& change) {
    Keys keys{path_key(change.path, context), side_key(change.side)};
    if (change.verb == loss)
      keys.push_back({"percent", integer(change.percent, 0, 100), "Packets lost", true});
    if (change.verb == loss || change.verb == blackhole) {
      keys.push_back({"one_way", flag(change.one_way), "Lose only what leaves this side"});
    }
    if (change.verb == remove_device) {
      keys.push_back({"hardware", flag(change.hardware), "Gone at once: DEVICE_FATAL, then EIO (sim only)"});
    }
    return keys;
  };
  return record(action, {.verb = action.verb}, bind, "path");
}

// Its keys are the server's settings, the outcome, and which server.
Codec argument(StartServer& action, Context& context) {
  const ServerSettings& base = context.scenario.server;
  const auto own_keys = [&] { return Keys{outcome_key(action.error), server_key(action.server, context)}; };
  const auto read = [&, own_keys](const Node& node) {
    Node settings = node;
    for (const Key& key : own_keys()) {
      const Node* given = find_value(settings, key.name);
      if (given == nullptr) continue;
      key.codec.read(*given);
      const auto value = settings.items.begin() + (given - settings.items.data());
      settings.items.erase(value - 1, value + 1);
    }
    if (settings.kind != Node::Kind::scalar && settings.items.empty()) return;
    server_codec(action.settings.emplace(base), base).read(settings);
    context.largest_chunk = std::max(context.largest_chunk, action.settings->chunk_size);
  };
  const auto write = [&] {
    Node map = action.settings ? server_codec(*action.settings, base).write() : Node{.kind = Node::Kind::map};
    // With no key at all, it would keep the last server's settings.
    if (action.settings && map.items.empty())
      map.add("queue_depth", Node::scalar(std::to_string(base.queue_depth)));
    if (action.error != 0) map.add("error", outcome_key(action.error).codec.write());
    if (action.server != 0) map.add("server", server_key(action.server, context).codec.write());
    return map;
  };
  const auto schema = [own_keys] {
    ServerSettings settings;
    Keys keys = server_keys(settings);
    std::ranges::move(own_keys(), std::back_inserter(keys));
    return schema_of(keys);
  };
  return {read, write, schema};
}

Codec argument(Application& action, Context& context) {
  const auto bind = [](Application& application) {
    return Keys{
        {"delay", duration(application.delay), "The wait before each request is served"},
        {"fail_requests", error_number(application.fail_requests), "The errno that requests get"},
        {"refuse_sessions", error_number(application.refuse_sessions), "The errno that new sessions get"},
        {"fail_by", word(application.fail_by, manners), "How it fails them"}};
  };
  return checked(record(action, {}, bind),
                 [&context] { require_service(Service::rtrs, "'application'", context); });
}

Codec argument(Disk& action, Context& context) {
  const auto bind = [](Disk& disk) {
    return Keys{
        {"call", word(disk.call, disk_calls), "Which calls are delayed, or fail"},
        {"delay", duration(disk.delay), "How long each takes"},
        {"fail", error_number(disk.fail), "The errno that the next ones get"},
        {"times", integer(disk.times, 1, 1'000'000), "How many fail"},
        {"short_transfers", flag(disk.short_transfers), "A read or a write moves one sector"},
        {"cold", flag(disk.cold), "Nothing is in the page cache"},
        {"truncated", flag(disk.truncated), "Reads find the end of the file"},
        {"no_fallocate", flag(disk.no_fallocate), "The file system cannot punch holes or zero a range"}};
  };
  return checked(record(action, {}, bind), [&context] { require_service(Service::rnbd, "a disk", context); });
}

Codec argument(RunOut& action, Context& /*context*/) {
  const auto bind = [](RunOut& shortage) {
    return Keys{{"of", word(shortage.of, resources), "What the stack cannot get"},
                {"nth", integer(shortage.nth, 1, 1'000'000),
                 "The first of its requests that fails, counted from here"},
                {"times", integer(shortage.times, 1, 1'000'000), "How many fail"}};
  };
  return record(action, {}, bind, "of");
}

Codec argument(Probe& action, Context& context) {
  const auto bind = [&context](Probe& probe) {
    return Keys{{"with", word(probe.kind, probes), "Which kind of mistakes"},
                client_key(probe.client, context)};
  };
  return checked(record(action, {}, bind, "with"), [&] {
    if (action.kind == Probe::Kind::messages)
      require_service(Service::rnbd, "messages to probe with", context);
  });
}

Codec argument(ScriptedPeer& action, Context& context) {
  const auto bind = [&context](ScriptedPeer& peer) {
    const Side role = context.scenario.lenient ? Side::none : peer.role;
    Keys keys{
        {"twists",
         list(peer.mutations, 64, [role](Mutation& mutation) { return mutation_codec(mutation, role); }),
         "Where it departs from an ordinary conversation"}};
    keys.push_back(server_key(peer.server, context));
    if (peer.role == Side::client) {
      keys.push_back(path_key(peer.path, context));
      keys.push_back({"rounds", integer(peer.rounds, 1, 16), "How often it writes and reads"});
      keys.push_back(
          {"outcome", word(peer.outcome, peer_outcome_names), "How the server is expected to treat it"});
    }
    return keys;
  };
  return checked(record(action, {.role = action.role}, bind), [&] {
    if (action.role == Side::server && context.scenario.service == Service::rnbd)
      throw BadInput("a scripted server does not speak RNBD; remove it, or 'service: rnbd'");
  });
}

Codec argument(Sleep& action, Context& /*context*/) {
  return duration(action.duration);
}

Codec argument(Inject& action, Context& context) {
  return fault_codec(action.fault, context);
}

Count parse_count(std::string_view given) {
  const std::size_t dots = given.find("..");
  const std::uint64_t least = parse_unsigned(given.substr(0, dots));
  if (dots == std::string_view::npos) return {least, least};
  if (dots + 2 == given.size()) return {least};
  const std::uint64_t most = parse_unsigned(given.substr(dots + 2));
  if (most < least) throw BadInput(fmt::format("this range is empty; write {}..{}", most, least));
  return {least, most};
}

Key counter_key(Expect& expect, Expect::Counter counter) {
  const auto write = [&expect, counter] {
    const auto found = std::ranges::find(expect.counters, counter, &std::pair<Expect::Counter, Count>::first);
    return found == expect.counters.end() ? Node{} : Node::scalar(to_string(found->second));
  };
  Codec codec =
      scalar([&expect, counter](
                 const std::string& given) { expect.counters.emplace_back(counter, parse_count(given)); },
             nullptr, {{"type", {"integer", "string"}}, {"examples", {1, "1..", "1..3"}}});
  codec.write = write;
  return {name(counter), std::move(codec), "A count, or a range of counts"};
}

Codec argument(Expect& action, Context& context) {
  const auto bind = [&context](Expect& expect) {
    Keys keys{side_key(expect.side),
              path_key(expect.path, context),
              {"state", maybe(expect.state, [](Expect::State& state) { return word(state, states); }),
               "The state of the path, or of every path"}};
    for (std::size_t counter = 0; counter < Expect::counter_kinds; ++counter) {
      keys.push_back(counter_key(expect, static_cast<Expect::Counter>(counter)));
    }
    keys.push_back({"last_error", error_number(expect.last_error), "The errno that last took the path down"});
    keys.push_back({"within", duration(expect.within), "How long to wait for all this to hold"});
    return keys;
  };
  return checked(record(action, {}, bind), [&] {
    if (context.scenario.lenient) return;
    for (const auto& [counter, count] : action.counters) {
      if (action.side != Side::server || counter < Expect::Counter::failovers ||
          counter >= Expect::Counter::link_ups)
        continue;
      throw BadInput(fmt::format("only the client counts {}; remove 'side: server'", name(counter)));
    }
    if (action.state || !action.counters.empty() || action.last_error != 0) return;
    throw BadInput("this expects nothing; add a state, a counter or last_error");
  });
}

// A branch is a list of steps, or one step alone.
Codec branch_codec(Steps& branch, Context& context) {
  Codec many = steps_codec(branch, context);
  return {[many, &branch, &context](const Node& node) {
            (node.kind == Node::Kind::list ? many : step_codec(branch.emplace_back(), context)).read(node);
          },
          [many, &branch, &context] {
            return (branch.size() == 1 ? step_codec(branch[0], context) : many).write();
          },
          [many] { return Schema{{"anyOf", {{{"$ref", "#/definitions/step"}}, many.schema()}}}; }};
}

Codec argument(Parallel& action, Context& context) {
  return list(action.branches, max_branches,
              [&context](Steps& branch) { return branch_codec(branch, context); });
}

Codec argument(Repeat& action, Context& context) {
  return record(action, {}, [&context](Repeat& repeat) {
    return Keys{{"times", integer(repeat.times, 0, 1'000'000), "How often", true},
                {"steps", steps_codec(repeat.steps, context), "What to repeat", true}};
  });
}

Codec argument_of(Step& step, Context& context) {
  return std::visit([&context](auto& action) { return argument(action, context); }, step.action);
}

// Each round of a `repeat` counts too, since an empty one also takes time.
std::size_t steps_taken(const Step& step) {
  const auto total = [](const Steps& steps) {
    std::size_t sum = 0;
    for (const Step& each : steps) sum += steps_taken(each);
    return sum;
  };
  if (const auto* repeat = std::get_if<Repeat>(&step.action)) {
    return static_cast<std::size_t>(repeat->times) * (1 + total(repeat->steps));
  }
  std::size_t sum = 1;
  if (const auto* parallel = std::get_if<Parallel>(&step.action)) {
    for (const Steps& branch : parallel->branches) sum += total(branch);
  }
  return sum;
}

void read_step(const Node& node, Step& step, Context& context) {
  if (++context.steps > max_steps) {
    throw InputError(node.position,
                     fmt::format("more than {} steps; use 'repeat', or split the file", max_steps));
  }
  if (node.kind == Node::Kind::nothing || node.kind == Node::Kind::list ||
      (node.kind == Node::Kind::map && node.items.empty())) {
    throw InputError(node.position, "a step belongs here; write its name, such as 'open'");
  }
  if (node.items.size() > 2) {
    throw InputError(node.items[2].position,
                     fmt::format("one item holds one step; indent '{}' under '{}', or begin it with '- '",
                                 node.items[2].text, node.items[0].text));
  }
  const Node& key = node.items.empty() ? node : node.items[0];
  std::vector<std::string_view> names;
  const Steps kinds = step_kinds();
  for (const Step& kind : kinds) names.push_back(name(kind));
  step = kinds[choose(key, names, "step")];
  step.line = {key.position.line};
  const bool bare = node.items.empty() || node.items[1].kind == Node::Kind::nothing;
  argument_of(step, context).read(bare ? Node{.position = key.position} : node.items[1]);
  if (steps_taken(step) > max_repeated_steps) {
    throw InputError(key.position,
                     fmt::format("this would take more than {} steps; lower 'times'", max_repeated_steps));
  }
}

Node write_step(Step& step, Context& context) {
  Node value = argument_of(step, context).write();
  if (value.kind == Node::Kind::map && value.items.empty()) return Node::scalar(std::string(name(step)));
  Node map;
  map.block = true;
  map.add(name(step), std::move(value));
  return map;
}

}  // namespace

Codec step_codec(Step& step, Context& context) {
  return {[&](const Node& node) { read_step(node, step, context); },
          [&] { return write_step(step, context); }, [] { return Schema{{"$ref", "#/definitions/step"}}; }};
}

Codec steps_codec(Steps& steps, Context& context) {
  return list(steps, max_steps, [&context](Step& step) { return step_codec(step, context); });
}

Schema step_schema() {
  const Scenario widest{.client = {.paths = max_paths}};
  Context context{widest};
  std::vector<std::string_view> names;
  Schema properties;
  for (Step kind : step_kinds()) {
    names.push_back(name(kind));
    properties[std::string(name(kind))] = argument_of(kind, context).schema();
  }
  const Schema one_key{{"type", "object"},
                       {"minProperties", 1},
                       {"maxProperties", 1},
                       {"additionalProperties", false},
                       {"properties", properties}};
  return {{"anyOf", {schema_of(names), one_key}}};
}

}  // namespace verbstorm::scenario::format
