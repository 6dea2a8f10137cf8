#include "tools/verbstorm/backend.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "sim/core/files.hpp"
#include "sim/guest/guest.hpp"
#include "sim/targets/kernel/onlooker.hpp"
#include "sim/targets/rtrs/kernel_limits.hpp"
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

void GuestChoice::prepare_modules(std::span<const scenario::Scenario> scenarios) const {
  const bool wanted = std::ranges::any_of(scenarios, scenario::uses_kernel);
  if (modules_.given() && (!wanted || host_))
    throw BadInput(
        "--patch and --module are for the guest, and a scenario that has 'implementation: kernel'");
  if (!wanted || std::getenv(kernel::tree_variable) != nullptr || (devices_are_here() && !modules_.given()))
    return;
  try {
    ::setenv(
        kernel::tree_variable,
        kernel::prepare_modules(kernel_, scenario::kernel_modules(scenarios), modules_.changes()).c_str(), 1);
  } catch (const Failure& failure) {
    if (modules_.given() || std::ranges::any_of(scenarios, scenario::has_kernel_faults)) throw;
    say(fmt::format("stories will lack the kernel's calls: {}", failure.what()));
  }
}

bool GuestChoice::uses_this_machine() const {
  return host_ && !host::inside_guest();
}

bool GuestChoice::devices_are_here() const {
  return host_ || host::inside_guest();
}

int GuestChoice::run_in_guest(std::vector<std::filesystem::path> writable, bool tests_kernel) const {
  std::vector<std::string> command = own_arguments();
  command.front() = own_program();
  return host::run_in_guest(
      command, {.writable = std::move(writable), .kernel = kernel_, .tests_kernel = tests_kernel});
}

std::optional<int> GuestChoice::move_to_guest(Output& output, bool tests_kernel) const {
  check();
  output.discard_earlier_reports();
  return devices_are_here() ? std::nullopt
                            : std::optional(run_in_guest(output.folders_for_guest(), tests_kernel));
}

std::string GuestChoice::words() const {
  return (host_ ? " --host" : kernel_.empty() ? "" : " --kernel " + path_word(kernel_)) + modules_.words();
}

void BackendChoice::add_options(cli::Command& command) {
  command.option("--backend", "sim|rxe|siw", "The simulator (default), or real devices in the guest",
                 [this](const std::string& text) { backend_ = parse_backend(text); });
  command.choice(
      "--profile", {"strict", "rxe", "siw"},
      "The device that the simulator imitates (default strict; a generated scenario draws its own)",
      profile_);
  command.option("--seed", "N", "Decides every random choice (default 1)",
                 [this](const std::string& text) { seed_ = parse_seed(text); });
  command.option("--defect", "ID", "Put a historical bug back into the stack; see `verbstorm defects`",
                 defect_);
  guest_.add_options(command);
  guest_.add_module_options(command);
}

void BackendChoice::check() const {
  const bool simulated = backend_ == Backend::sim;
  if (simulated && !guest_.words().empty())
    throw BadInput("--host and --kernel need --backend rxe or siw, and --patch and --module need rxe");
  if (!simulated && !profile_.empty())
    throw BadInput("--profile is for the simulator; a real device is what it is");
  guest_.check();
}

void BackendChoice::prepare_for(std::span<const scenario::Scenario> scenarios, const Output& output) const {
  check();
  keep_piped_inputs(output.folder());
  guest_.prepare_modules(backend_ == Backend::rxe ? scenarios : scenarios.first(0));
}

std::optional<int> BackendChoice::enter(Output& output) const {
  check();
  keep_piped_inputs(output.folder());
  load_defect(defect_);
  output.discard_earlier_reports();
  return backend_ == Backend::sim
             ? std::nullopt
             : guest_.move_to_guest(output, std::getenv(kernel::tree_variable) != nullptr);
}

scenario::Options BackendChoice::options_for(const scenario::Scenario& scenario) const {
  scenario::Options options{.backend = backend_, .defect = defect_};
  options.seed = seed_.value_or(scenario.seed.value_or(options.seed));
  if (!scenario.profile.empty()) options.profile = scenario.profile;
  if (!profile_.empty()) options.profile = profile_;
  return options;
}

scenario::TargetSettings BackendChoice::target_for(std::optional<scenario::Scenario> scenario) const {
  check();
  scenario::Options options = options_for(scenario.value_or(scenario::Scenario{}));
  return {std::move(scenario), std::move(options), !profile_.empty()};
}

std::string BackendChoice::rerun_command(const std::filesystem::path& file,
                                         const scenario::Options& options) const {
  return fmt::format("verbstorm run {} --seed {}{}", path_word(lasting_name(file)), options.seed, words());
}

std::string BackendChoice::words() const {
  std::string command;
  if (backend_ != Backend::sim) command += fmt::format(" --backend {}{}", name(backend_), guest_.words());
  if (!profile_.empty()) command += " --profile " + profile_;
  if (!defect_.empty()) command += " --defect " + defect_;
  return command;
}

}  // namespace verbstorm::tools
