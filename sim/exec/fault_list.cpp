#include "sim/exec/fault_list.hpp"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <sstream>

namespace verbstorm::exec {
namespace {

using faults::BadFault;
using faults::Fault;

Fault for_a_program(Fault fault) {
  if (fault.side != Side::none || fault.path >= 0) {
    throw BadFault(
        fault.side != Side::none ? "side" : "path",
        "an unmodified program has no sides or paths; select it with process, as in process=rping[2]");
  }
  if (fault.at == faults::Point::alloc()) {
    throw BadFault("at", "alloc is a point in the RTRS stack only; name an rdma-core function or an event");
  }
  return fault;
}

BadInput error_at(const std::string& file_name, const YAML::Mark& mark, std::string_view what) {
  return BadInput(fmt::format("{}:{}:{}: {}", file_name, mark.line + 1, mark.column + 1, what));
}

struct FlatFault {
  faults::Fields fields;
  std::map<std::string, YAML::Mark> marks;

  void add(const YAML::Node& map, const std::string& parent) {
    for (const auto& entry : map) {
      const std::string key = parent + entry.first.Scalar();
      marks[key] = entry.first.Mark();
      if (entry.second.IsMap() && parent.empty()) {
        add(entry.second, key + ".");
      } else {
        fields.emplace_back(key, entry.second.Scalar());
      }
    }
  }
};

Fault read_entry(const YAML::Node& node, const std::string& file_name) {
  FlatFault flat;
  try {
    if (!node.IsMap()) return parse_program_fault(node.Scalar());
    flat.add(node, "");
    return for_a_program(faults::parse_fault(flat.fields));
  } catch (const BadFault& error) {
    const auto mark = flat.marks.find(error.key());
    throw error_at(file_name, mark != flat.marks.end() ? mark->second : node.Mark(), error.what());
  }
}

YAML::Node list_in(const YAML::Node& root, const std::string& file_name) {
  if (!root.IsMap()) return root;
  for (const auto& entry : root) {
    const std::string key = entry.first.Scalar();
    if (key == "faults" || key == "name" || key == "description") continue;
    if (key == "version" && entry.second.Scalar() == "1") continue;
    throw error_at(
        file_name, entry.first.Mark(),
        fmt::format("unexpected \"{}\"; the file is a list of faults, alone or under faults:", key));
  }
  return root["faults"];
}

std::vector<Fault> read_yaml(const std::string& text, const std::string& file_name) try {
  const YAML::Node list = list_in(YAML::Load(text), file_name);
  std::vector<Fault> faults;
  if (!list || list.IsNull()) return faults;
  if (!list.IsSequence()) throw error_at(file_name, list.Mark(), "expected a list of faults");
  for (const YAML::Node& node : list) faults.push_back(read_entry(node, file_name));
  return faults;
} catch (const YAML::Exception& error) {
  throw error_at(file_name, error.mark, error.msg);
}

}  // namespace

Fault parse_program_fault(std::string_view spec) {
  return for_a_program(faults::parse_fault(spec));
}

std::vector<Fault> parse_fault_list(const std::string& text, const std::string& file_name) {
  std::vector<Fault> faults;
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::erase(line, '\r');
    if (constexpr std::string_view mark = "\xef\xbb\xbf"; line.starts_with(mark)) line.erase(0, mark.size());
    const std::size_t start = line.find_first_not_of(" \t");
    if (start == std::string::npos || line[start] == '#') continue;
    const std::size_t after_key = line.find_first_of("=:-[{", start);
    if (faults.empty() && (after_key == std::string::npos || line[after_key] != '=')) {
      faults = read_yaml(text, file_name);
      break;
    }
    try {
      faults.push_back(parse_program_fault(line));
    } catch (const BadFault& error) {
      throw BadInput(fmt::format("{}:{}: {}", file_name, number, error.what()));
    }
  }
  if (faults.empty()) throw BadInput(file_name + " holds no faults");
  return faults;
}

}  // namespace verbstorm::exec
