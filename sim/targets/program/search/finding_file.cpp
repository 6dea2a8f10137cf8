#include "sim/targets/program/search/finding_file.hpp"

#include "sim/core/units.hpp"
#include "sim/fabric/profile.hpp"
#include "sim/input/codec.hpp"
#include "sim/targets/program/fault_list.hpp"

namespace verbstorm::exec {
namespace {

input::Codec limit_codec(Duration& limit) {
  return input::scalar([&](const std::string& given) { limit = parse_timeout(given); },
                       [&] { return limit == never ? "0" : format_duration(limit); }, {});
}

input::Codec count_codec(std::uint64_t& count) {
  return input::scalar([&](const std::string& given) { count = input::parse_unsigned(given); },
                       [&] { return std::to_string(count); }, {});
}

input::Codec program_fault_codec(faults::Fault& fault) {
  return input::scalar([&](const std::string& given) { fault = parse_program_fault(given); },
                       [&] { return to_string(fault); }, {});
}

input::Keys keys_of(FindingFile& file) {
  using namespace input;
  Launch& launch = file.launch;
  return {{"version", version(1), "", true},
          {"name", text(file.heading.name)},
          {"description", text(file.heading.description)},
          {"backend", word(launch.backend, backend_names)},
          {"profile", checked(text(launch.profile), [&] { profile_named(launch.profile); })},
          {"seed", count_codec(file.heading.seed)},
          {"server", text(launch.server)},
          {"program", list(launch.command, max_values, text), "", true},
          {"faults", list(launch.faults, max_values, program_fault_codec)},
          {"suppressions", list(file.suppressions, max_values, text)},
          {"timeout", limit_codec(launch.patience.quiet)},
          {"peer_timeout", limit_codec(launch.patience.peer_gone)},
          {"time_limit", limit_codec(launch.patience.total)},
          {"request_limit", count_codec(launch.patience.requests)},
          {"check_exits", flag(launch.check_exits)},
          {"plain_order", flag(launch.calm)},
          {"delays_excused", flag(launch.delays_excused)},
          {"silence_excused", flag(launch.silence_excused)},
          {"must_recover", flag(launch.must_recover)},
          {"process", text(launch.aim)},
          {"usual_leftovers",
           maybe(launch.usual_leftovers,
                 [](std::vector<std::string>& entries) { return list(entries, max_values, text); })},
          {"replay", maybe(file.heading.recording, run::recording_codec)}};
}

}  // namespace

std::string to_yaml(FindingFile file) {
  FindingFile defaults;
  if (!file.launch.simulated()) {  // These mean nothing on real devices.
    file.heading.seed = 0;
    file.launch.calm = false;
  }
  return write_document(write_keys(keys_of(file), keys_of(defaults)));
}

std::optional<FindingFile> parse_finding_file(std::string_view bytes, const std::string& file_name) try {
  const input::Node root = input::parse_document(bytes);
  const input::Node* program = find_value(root, "program");
  if (program == nullptr) return std::nullopt;
  // A newer file will have keys that are unknown here, and the version explains them all.
  if (const input::Node* given = find_value(root, "version")) input::version(1).read(*given);
  FindingFile file{.launch = {.capture_output = true, .lenient = true}};
  read_keys(root, keys_of(file));
  if (file.launch.command.empty())
    throw input::InputError(program->position, "name the program and its arguments");
  return file;
} catch (const input::InputError& error) {
  throw error.in(file_name);
}

}  // namespace verbstorm::exec
