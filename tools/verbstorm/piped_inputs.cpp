#include "tools/verbstorm/piped_inputs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/files.hpp"
#include "sim/input/text.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

std::map<std::string, std::string> copies;

}  // namespace

void keep_piped_inputs(const std::filesystem::path& folder) {
  for (const auto& stream : input::read_from_streams()) {
    const std::string& name = stream.first;
    const std::filesystem::path copy = absolute(folder) /
                                       fmt::format("input-{:016x}", std::hash<std::string>()(stream.second)) /
                                       std::filesystem::path(name).filename();
    write_file(copy, stream.second);
    copies[name] = copy;
    const auto word = std::ranges::find_if(own_arguments(), [&](const std::string& each) {
      return each == name || (each.starts_with("--") && each.ends_with("=" + name));
    });
    if (word != own_arguments().end()) word->replace(word->size() - name.size(), name.size(), copy);
  }
}

std::string lasting_name(const std::string& file) {
  const auto copy = copies.find(file);
  return copy != copies.end() ? copy->second : file;
}

}  // namespace verbstorm::tools
