#include "sim/targets/kernel/search/definition.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/host/system.hpp"
#include "sim/targets/kernel/module/protocol.h"

namespace verbstorm::kernel {
namespace {

constexpr int most_paths = 4;
constexpr std::size_t most_modules = 32;

std::filesystem::path targets_folder() {
  return data_folder() / "kernel/targets";
}

input::Codec command_codec(std::string& command) {
  return input::checked(input::text(command), [&] {
    if (trim(command).empty()) throw BadInput("a shell command belongs here; for none, write \"true\"");
  });
}

input::Codec module_codec(std::string& module) {
  return input::checked(input::text(module), [&] {
    const std::string name = module.substr(0, module.find(' '));
    const auto plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
    };
    if (name.empty() || name[0] == '-' || name.size() >= VS_NAME_SIZE || !std::ranges::all_of(name, plain))
      throw BadInput("write a module's name, and then its parameters; its file goes with --module");
  });
}

input::Keys definition_keys(Definition& target) {
  using namespace input;
  const auto some_modules = [&] {
    if (target.modules.empty()) throw BadInput("name the modules to test");
  };
  return {{"version", version(1)},
          {"name", text(target.name)},
          {"description", text(target.description)},
          {"modules", checked(list(target.modules, most_modules, module_codec), some_modules), "", true},
          {"backend", word(target.backend, Words(backend_names).subspan(1), Backend::rxe)},
          {"paths", integer(target.paths, 1, most_paths)},
          {"states", list(target.states, most_modules, text)},
          {"heals_itself", flag(target.heals_itself)},
          {"setup", text(target.setup)},
          {"start", text(target.start)},
          {"stop", text(target.stop)},
          {"connect", command_codec(target.connect), "", true},
          {"io", command_codec(target.io), "", true},
          {"reconnect", command_codec(target.reconnect), "", true},
          {"disconnect", command_codec(target.disconnect), "", true},
          {"is_up", command_codec(target.is_up), "", true}};
}

}  // namespace

std::vector<std::string> target_names() {
  std::vector<std::string> names = host::names_in(targets_folder());
  for (std::string& name : names) name = std::filesystem::path(name).stem();
  return names;
}

Definition parse_definition(std::string_view bytes, const std::string& file_name) try {
  const input::Node root = input::parse_document(bytes);
  // A newer file will have keys that are unknown here, and the version explains them all.
  if (const input::Node* given = find_value(root, "version")) input::version(1).read(*given);
  Definition target{.name = std::filesystem::path(file_name).stem()};
  read_keys(root, definition_keys(target));
  return target;
} catch (const input::InputError& error) {
  throw error.in(file_name);
}

Definition load_definition(const std::string& target) {
  const std::vector<std::string> names = target_names();
  const auto shipped =
      std::ranges::find_if(names, [&](const std::string& name) { return input::same_word(name, target); });
  std::error_code unreadable;
  if (shipped == names.end() && target.find_first_of("/.") == std::string::npos &&
      !std::filesystem::exists(target, unreadable))
    throw BadInput(fmt::format("there is no target \"{}\"; name one of {}, or a YAML file", target,
                               fmt::join(names, ", ")));
  const std::string file =
      shipped != names.end() ? (targets_folder() / (*shipped + ".yaml")).string() : target;
  return parse_definition(input::read(file), file);
}

input::Codec definition_codec(Definition& definition) {
  return in_block(input::record(definition, {}, definition_keys));
}

}  // namespace verbstorm::kernel
