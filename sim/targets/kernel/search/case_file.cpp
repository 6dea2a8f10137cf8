#include "sim/targets/kernel/search/case_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "sim/core/units.hpp"
#include "sim/targets/kernel/module/protocol.h"
#include "sim/targets/kernel/search/definition.hpp"

namespace verbstorm::kernel {
namespace {

input::Codec kernel_fault_codec(Fault& fault) {
  return input::scalar([&](const std::string& given) { fault = parse_fault(given); },
                       [&] { return to_string(fault); }, {});
}

input::Keys case_keys(Case& one) {
  using namespace input;
  Codec steps = scalar([&](const std::string& given) { one.steps = parse_steps(given); },
                       [&] { return fmt::format("{}", fmt::join(one.steps, ", ")); }, {});
  return {{"version", version(1), "", true},
          {"name", text(one.heading.name)},
          {"description", text(one.heading.description)},
          {"steps", std::move(steps)},
          {"faults", list(one.faults, VS_MOST_FAULTS, kernel_fault_codec)},
          {"time_scale", integer(one.time_scale, 1, largest_time_scale)},
          {"kernel", text(one.kernel)},
          {"patches", list(one.changes.patches, max_values, text)},
          {"module_files", list(one.changes.modules, max_values, text)},
          {"kernel_target", definition_codec(one.target), "", true},
          {"replay", maybe(one.heading.recording, run::recording_codec)}};
}

}  // namespace

std::vector<std::string> parse_steps(std::string_view words) {
  std::vector<std::string> steps;
  std::istringstream list{std::string(words)};
  bool connected = false;
  for (std::string word; std::getline(list, word, ',');) {
    const auto* step = std::ranges::find_if(
        step_names, [&](std::string_view name) { return equal_ignoring_case(name, trim(word)); });
    if (step == step_names.end())
      throw BadInput(
          fmt::format("there is no step \"{}\"; there are {}", trim(word), fmt::join(step_names, ", ")));
    if (connected == (*step == "connect"))
      throw BadInput(connected ? "connect cannot come again before disconnect"
                               : fmt::format("{} needs a connect before it", *step));
    connected = *step != "disconnect";
    steps.emplace_back(*step);
  }
  if (steps.empty()) throw BadInput("list some steps, as in connect,io,disconnect");
  return steps;
}

std::string to_yaml(Case one) {
  Case defaults;
  return write_document(write_keys(case_keys(one), case_keys(defaults)));
}

std::optional<Case> parse_case(std::string_view bytes, const std::string& file_name) try {
  const input::Node root = input::parse_document(bytes);
  if (find_value(root, "kernel_target") == nullptr) return std::nullopt;
  if (const input::Node* given = find_value(root, "version")) input::version(1).read(*given);
  Case one;
  read_keys(root, case_keys(one));
  if (one.heading.recording) one.changes.defect = one.heading.recording->defect;
  return one;
} catch (const input::InputError& error) {
  throw error.in(file_name);
}

}  // namespace verbstorm::kernel
