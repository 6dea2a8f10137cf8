#include "sim/targets/rtrs/yaml.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/targets/rtrs/format/grammar.hpp"
#include "sim/targets/rtrs/kernel_limits.hpp"

namespace verbstorm::scenario {
namespace {

using namespace format;

constexpr std::string_view profiles[] = {"strict", "rxe", "siw"};
constexpr std::string_view services[] = {"rtrs", "rnbd"};
constexpr std::string_view places[] = {"sim", "rxe", "siw", "sim-strict", "sim-rxe", "sim-siw"};

Codec number_codec(std::uint64_t& number) {
  return scalar([&number](const std::string& given) { number = parse_unsigned(given); },
                [&number] { return std::to_string(number); }, {{"type", "integer"}, {"minimum", 0}});
}

Codec profile_codec(std::string& profile) {
  return {[&profile](const Node& node) { profile = profiles[choose(node, profiles, "profile")]; },
          [&profile] { return Node::scalar(profile); }, [] { return schema_of(profiles); }};
}

Codec reason_codec(std::vector<Skip>& skips, std::string_view place) {
  const auto parse = [&skips, place](const std::string& reason) {
    if (reason.empty()) throw BadInput("a skip needs a reason; say why");
    skips.push_back({std::string(place), reason});
  };
  const auto print = [&skips, place] {
    const auto found = std::ranges::find(skips, place, &Skip::where);
    return found == skips.end() ? "" : found->reason;
  };
  return scalar(parse, print, {{"type", "string"}});
}

Keys skip_keys(std::vector<Skip>& skips) {
  Keys keys;
  for (const std::string_view place : places)
    keys.push_back({place, reason_codec(skips, place), "Why it cannot run there"});
  return keys;
}

Keys scenario_keys(Scenario& scenario, Context& context) {
  const auto fault = [&context](faults::Fault& item) { return fault_codec(item, context); };
  const auto enough_paths = [&scenario] {
    if (scenario.all_paths() <= max_paths) return;
    throw BadInput(
        fmt::format("{} clients have {} paths in all, and {} is the most; lower 'clients' or 'paths'",
                    scenario.clients, scenario.all_paths(), max_paths));
  };
  return {
      {"version", input::version(format_version), "The version of this format"},
      {"name", text(scenario.name), "By default, the file's name"},
      {"description", text(scenario.description), "What it shows"},
      {"seed", maybe(scenario.seed, number_codec), "Used unless the command line gives one"},
      {"profile", profile_codec(scenario.profile),
       "The simulator's profile, unless the command line gives one"},
      {"lenient", flag(scenario.lenient), "Step outcomes and faults that never fire are not findings"},
      {"skip", record(scenario.skip, {}, skip_keys), "Where it cannot run, and why"},
      {"server", server_codec(scenario.server, {}), "The server's settings"},
      {"client", client_codec(scenario.client, context), "The client's settings"},
      {"service", word(scenario.service, services), "What the requests mean"},
      {"clients", checked(integer(scenario.clients, 1, max_paths), enough_paths),
       "Each with the client's settings, and paths of its own"},
      {"servers", integer(scenario.servers, 1, max_servers),
       "Each with the server's settings, and a port and a disk of its own"},
      {"faults", list(scenario.faults, max_faults, fault), "Armed from the start"},
      {"steps", steps_codec(scenario.steps, context), "Taken in order", true},
      {"replay", maybe(scenario.replay, run::recording_codec), "What repeats a finding exactly"},
  };
}

Scenario read_scenario(const Node& root) {
  if (root.kind != Node::Kind::map) {
    throw InputError(root.position,
                     "this is not a scenario; begin with 'steps:' and list the steps below it");
  }
  // A newer file will have keys that are unknown here, and the version explains them all.
  if (const Node* given = find_value(root, "version")) input::version(format_version).read(*given);
  Scenario scenario;
  Context context{scenario};
  read_keys(root, scenario_keys(scenario, context));
  if (scenario.steps.empty() && !scenario.lenient) {
    throw InputError(root.position, "there are no steps; list some under 'steps:', such as '- open'");
  }
  if (const auto refusal = fit_to_kernel(scenario)) {
    const Node* section = find_value(root, refusal->section);
    const Node* value = refusal->key.empty() ? section : find_value(*section, refusal->key);
    throw InputError(value->position, refusal->message);
  }
  return scenario;
}

}  // namespace

Scenario parse_scenario(std::string_view text, const std::string& file_name) {
  try {
    Scenario scenario = read_scenario(input::parse_document(text));
    scenario.file = {file_name};
    if (scenario.name.empty()) scenario.name = std::filesystem::path(file_name).stem().string();
    return scenario;
  } catch (const InputError& error) {
    throw error.in(file_name);
  }
}

Scenario load_scenario(const std::filesystem::path& file) {
  return parse_scenario(input::read(file), file.string());
}

std::string to_yaml(const Scenario& scenario) {
  Scenario copy = scenario;
  Scenario defaults;
  Context context{copy};
  Node root = write_keys(scenario_keys(copy, context), scenario_keys(defaults, context));
  root.block = true;
  return fmt::format("version: {}\n{}", format_version, write_document(root));
}

std::string to_yaml(const Step& step) {
  Step copy = step;
  const Scenario defaults;
  Context context{defaults};
  const Node node = step_codec(copy, context).write();
  return node.items.empty() ? node.text : node.items[0].text + ": " + write_line(node.items[1]);
}

std::string json_schema() {
  Scenario scenario;
  Context context{scenario};
  Schema schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "verbstorm scenario"}};
  schema.update(schema_of(scenario_keys(scenario, context)));
  const Schema duration{{"anyOf", {{{"const", 0}}, {{"type", "string"}, {"pattern", "[a-zA-Z]$"}}}},
                        {"examples", {"100ms", "1.5s"}}};
  schema["definitions"] = {{"duration", duration}, {"fault", fault_schema()}, {"step", step_schema()}};
  return schema.dump(2) + '\n';
}

}  // namespace verbstorm::scenario
