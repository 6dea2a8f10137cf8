#include "tools/verbstorm/backend.hpp"

#include <fmt/core.h>

#include <charconv>

#include "sim/core/files.hpp"
#include "sim/host/guest.hpp"
#include "tools/verbstorm/piped_inputs.hpp"
#include "tools/verbstorm/subcommand.hpp"
#include "tools/verbstorm/variants.hpp"

namespace verbstorm::tools {
namespace {

std::uint64_t parse_seed(const std::string& text) {
  std::uint64_t seed = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc{} || rest != text.data() + text.size()) {
    throw BadInput(fmt::format("\"{}\" is not a whole number from 0 to {}", text, UINT64_MAX));
  }
  return seed;
}

}  // namespace

void GuestChoice::add_options(cli::Command& command) {
  command.flag("--host", "Use this machine's own devices instead of booting the guest", host_);
  command.option("--kernel", "DIR", "Boot the guest with the kernel that was built in DIR", kernel_);
}

void GuestChoice::check() const {
  if (host_ && !kernel_.empty()) throw BadInput("--kernel is for the guest, so it cannot go with --host");
}

std::optional<int> GuestChoice::move_to_guest(Output& output) const {
  check();
  output.discard_earlier_reports();
  if (host_ || host::inside_guest()) return std::nullopt;
  std::vector<std::string> command = own_arguments();
  command.front() = own_program();
  return host::run_in_guest(command, {.writable = output.folders_for_guest(), .kernel = kernel_});
}

std::string GuestChoice::words() const {
  return host_ ? " --host" : kernel_.empty() ? "" : " --kernel " + path_word(kernel_);
}

void Backend::add_options(cli::Command& command) {
  command.choice("--backend", {"sim", "rxe", "siw"}, "The simulator (default), or real devices in the guest",
                 backend_);
  command.choice(
      "--profile", {"strict", "rxe", "siw"},
      "The device that the simulator imitates (default strict; a generated scenario draws its own)",
      profile_);
  command.option("--seed", "N", "Decides every random choice (default 1)",
                 [this](const std::string& text) { seed_ = parse_seed(text); });
  command.option("--defect", "ID", "Put a historical bug back into the stack; see `verbstorm defects`",
                 defect_);
  guest_.add_options(command);
}

void Backend::load(const Output& output) const {
  const bool simulated = backend_ == "sim";
  if (simulated && !guest_.words().empty()) throw BadInput("--host and --kernel need --backend rxe or siw");
  if (!simulated && !profile_.empty())
    throw BadInput("--profile is for the simulator; a real device is what it is");
  guest_.check();
  keep_piped_inputs(output.folder());
  load_defect(defect_);
}

std::optional<int> Backend::enter(Output& output) const {
  load(output);
  output.discard_earlier_reports();
  return backend_ == "sim" ? std::nullopt : guest_.move_to_guest(output);
}

run::Options Backend::options_for(const scenario::Scenario& scenario) const {
  run::Options options{.backend = backend_, .defect = defect_};
  options.seed = seed_.value_or(scenario.seed.value_or(options.seed));
  if (!scenario.profile.empty()) options.profile = scenario.profile;
  if (!profile_.empty()) options.profile = profile_;
  return options;
}

std::string Backend::rerun_command(const std::filesystem::path& file, const run::Options& options) const {
  return fmt::format("verbstorm run {} --seed {}{}", path_word(lasting_name(file)), options.seed, words());
}

std::string Backend::words() const {
  std::string command;
  if (backend_ != "sim") command += " --backend " + backend_ + guest_.words();
  if (!profile_.empty()) command += " --profile " + profile_;
  if (!defect_.empty()) command += " --defect " + defect_;
  return command;
}

}  // namespace verbstorm::tools
