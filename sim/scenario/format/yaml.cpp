#include "sim/scenario/yaml.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "sim/scenario/format/grammar.hpp"
#include "sim/scenario/kernel_limits.hpp"

namespace verbstorm::scenario {
namespace {

using namespace format;

constexpr std::string_view profiles[] = {"strict", "rxe", "siw"};
constexpr std::string_view places[] = {"sim", "rxe", "siw", "sim-strict", "sim-rxe", "sim-siw"};

Codec version_codec() {
  const auto parse = [](const std::string& given) {
    const std::uint64_t number =
        parse_unsigned(given.ends_with(".0") ? given.substr(0, given.size() - 2) : given);
    if (number == version) return;
    throw BadInput(number == 0
                       ? fmt::format("there is no version 0; write 'version: {}'", version)
                       : fmt::format("this file has format version {}, and this verbstorm reads version {}; "
                                     "install a newer verbstorm",
                                     number, version));
  };
  return scalar(parse, [] { return std::to_string(version); }, fmt::format(R"("const": {})", version));
}

Codec number_codec(std::uint64_t& number) {
  return scalar([&number](const std::string& given) { number = parse_unsigned(given); },
                [&number] { return std::to_string(number); }, R"("type": "integer", "minimum": 0)");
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
  return scalar(parse, print, R"("type": "string")");
}

Keys skip_keys(std::vector<Skip>& skips) {
  Keys keys;
  for (const std::string_view place : places)
    keys.push_back({place, reason_codec(skips, place), "Why it cannot run there"});
  return keys;
}

Keys replay_keys(Replay& replay) {
  Codec hash = scalar([&replay](const std::string& given) { replay.trace_hash = parse_unsigned(given); },
                      [&replay] { return fmt::format("{:#018x}", replay.trace_hash); },
                      R"("type": ["integer", "string"])");
  return {{"build", text(replay.build), "The build that found it"},
          {"defect", text(replay.defect), "The defect that was loaded"},
          {"strategy", text(replay.strategy), "The search that found it"},
          {"trace_hash", std::move(hash), "What an exact repeat gives"},
          {"kind", text(replay.kind), "The finding's kind"},
          {"message", text(replay.message), "The finding's message"},
          {"choices", text(replay.choices), "The scheduler's recorded choices"}};
}

Codec replay_codec(Replay& replay) {
  Codec codec = record(replay, {}, replay_keys);
  codec.write = [write = std::move(codec.write)] {
    Node map = write();
    map.block = true;
    return map;
  };
  return codec;
}

Keys scenario_keys(Scenario& scenario, Context& context) {
  const auto fault = [&context](faults::Fault& item) { return fault_codec(item, context); };
  return {
      {"version", version_codec(), "The version of this format"},
      {"name", text(scenario.name), "By default, the file's name"},
      {"description", text(scenario.description), "What it shows"},
      {"seed", maybe(scenario.seed, number_codec), "Used unless the command line gives one"},
      {"profile", profile_codec(scenario.profile),
       "The simulator's profile, unless the command line gives one"},
      {"lenient", flag(scenario.lenient), "Step outcomes and faults that never fire are not findings"},
      {"skip", record(scenario.skip, {}, skip_keys), "Where it cannot run, and why"},
      {"server", server_codec(scenario.server, {}), "The server's settings"},
      {"client", client_codec(scenario.client, context), "The client's settings"},
      {"faults", list(scenario.faults, max_faults, fault), "Armed from the start"},
      {"steps", steps_codec(scenario.steps, context), "Taken in order", true},
      {"replay", maybe(scenario.replay, replay_codec), "What repeats a finding exactly"},
  };
}

Scenario read_scenario(const Node& root) {
  if (root.kind != Node::Kind::map) {
    throw InputError(root.position,
                     "this is not a scenario; begin with 'steps:' and list the steps below it");
  }
  // A newer file will have keys that are unknown here, and the version explains them all.
  if (const Node* given = find_value(root, "version")) version_codec().read(*given);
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

// One member a line, down to the keys of each step.
std::string indented(std::string_view json) {
  std::string out;
  std::vector<bool> broken{false};  // For each open bracket: whether its members have their own lines.
  std::size_t indent = 0;
  const auto new_line = [&] { out += '\n' + std::string(indent, ' '); };
  bool in_text = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '"') in_text = !in_text;
    const bool closes = !in_text && (letter == '}' || letter == ']');
    if (closes && broken.back()) {
      indent -= 2;
      new_line();
    }
    if (closes) broken.pop_back();
    if (letter != ' ' || in_text || (out.back() != ' ' && out.back() != '\n')) out += letter;
    if (in_text) continue;
    if (letter == '{' || letter == '[') {
      broken.push_back(json[at + 1] != '}' && (at == 0 || out.ends_with(R"("properties": {)") ||
                                               out.ends_with(R"("definitions": {)")));
      if (broken.back()) indent += 2;
    }
    if ((letter == '{' || letter == ',') && broken.back()) new_line();
  }
  return out + '\n';
}

}  // namespace

Scenario parse_scenario(std::string_view text, const std::string& file_name) {
  try {
    Scenario scenario = read_scenario(input::parse_document(text));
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
  return fmt::format("version: {}\n{}", version, write_document(root));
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
  return indented(fmt::format(
      R"({{"$schema": "http://json-schema.org/draft-07/schema#", "title": "verbstorm scenario", {}, )"
      R"("definitions": {{"duration": {{"anyOf": [{{"const": 0}}, {{"type": "string", "pattern": "[a-zA-Z]$"}}], )"
      R"("examples": ["100ms", "1.5s"]}}, "fault": {{{}}}, "step": {{{}}}}}}})",
      schema_of(scenario_keys(scenario, context)), fault_schema(), step_schema()));
}

}  // namespace verbstorm::scenario
