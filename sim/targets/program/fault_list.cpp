#include "sim/targets/program/fault_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "sim/core/units.hpp"
#include "sim/input/fault_node.hpp"

namespace verbstorm::exec {
namespace {

using faults::BadFault;
using faults::Fault;
using input::InputError;
using input::Node;

void check_fits_a_program(const Fault& fault) {
  if (fault.side != Side::none || fault.path >= 0) {
    throw BadFault(
        fault.side != Side::none ? "side" : "path",
        "an unmodified program has no sides or paths; select it with process, as in process=rping[2]");
  }
  if (fault.at == faults::Point::alloc()) {
    throw BadFault("at", "alloc is a point in the RTRS stack only; name an rdma-core function or an event");
  }
}

// Null if the file has no such key.
const Node* list_in(const Node& root) {
  if (root.kind != Node::Kind::map) return &root;
  const Node* list = nullptr;
  std::set<std::string_view> seen;
  for (std::size_t at = 0; at < root.items.size(); at += 2) {
    const Node& key = root.items[at];
    const Node& value = root.items[at + 1];
    constexpr std::array<std::string_view, 4> keys{"faults", "name", "description", "version"};
    const auto* known =
        std::ranges::find_if(keys, [&](auto each) { return input::same_word(key.text, each); });
    if (known == keys.end()) {
      throw InputError(key.position, fmt::format("unexpected \"{}\"; the file is a list of faults, alone or "
                                                 "under faults:",
                                                 key.text));
    }
    if (!seen.insert(*known).second)
      throw InputError(key.position, fmt::format("'{}' is given twice; join the two", key.text));
    if (*known == "version" && value.text != "1")
      throw InputError(value.position, "this verbstorm reads format version 1; upgrade verbstorm");
    if (*known == "faults") list = &value;
  }
  return list;
}

std::vector<Fault> read_yaml(std::string_view text, const std::string& file_name) try {
  const Node root = input::parse_document(text);
  const Node* list = list_in(root);
  std::vector<Fault> faults;
  if (list == nullptr || list->kind == Node::Kind::nothing) return faults;
  if (list->kind != Node::Kind::list) throw InputError(list->position, "expected a list of faults");
  for (const Node& node : list->items) faults.push_back(input::read_fault(node, check_fits_a_program));
  return faults;
} catch (const InputError& error) {
  throw error.in(file_name);
}

}  // namespace

Fault parse_program_fault(std::string_view spec) {
  Fault fault = faults::parse_fault(spec);
  check_fits_a_program(fault);
  return fault;
}

Duration parse_timeout(std::string_view text) {
  const Duration time = parse_duration(text);
  return time == Duration::zero() || time > std::chrono::years(1) ? never : time;
}

std::vector<Fault> parse_fault_list(std::string_view bytes, const std::string& file_name) {
  const std::string text = input::to_text(bytes);
  std::vector<Fault> faults;
  bool is_yaml = false;  // The first line decides.
  input::for_each_line(text, file_name, [&](std::string_view line, const std::string& place) {
    const std::size_t after_key = line.find_first_of("=:-[{");
    is_yaml |= faults.empty() && (after_key == std::string_view::npos || line[after_key] != '=');
    try {
      if (!is_yaml) faults.push_back(parse_program_fault(line));
    } catch (const BadFault& error) {
      throw BadInput(fmt::format("{}: {}", place, error.what()));
    }
  });
  if (is_yaml) faults = read_yaml(text, file_name);
  if (faults.empty()) throw BadInput(file_name + " holds no faults");
  return faults;
}

}  // namespace verbstorm::exec
