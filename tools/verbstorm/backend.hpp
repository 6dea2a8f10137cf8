#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sim/report/phrases.hpp"
#include "sim/targets/rtrs/search/target.hpp"
#include "tools/cli/command.hpp"
#include "tools/verbstorm/module_choice.hpp"
#include "tools/verbstorm/output.hpp"

namespace verbstorm::tools {

using report::path_word;
using report::shell_word;

// Where real devices come from: --host and --kernel, and for scenarios --patch and --module.
class GuestChoice {
 public:
  void add_options(cli::Command& command);
  void add_module_options(cli::Command& command) { modules_.add_options(command); }
  void check() const;  // Throws BadInput.
  // If the kernel is a peer in any of them, builds its modules, for the guests that this process starts to
  // use.
  void prepare_modules(std::span<const scenario::Scenario> scenarios) const;
  [[nodiscard]] bool uses_this_machine() const;  // Under --host, and not inside the guest.
  // Inside the guest, or under --host.
  [[nodiscard]] bool devices_are_here() const;
  // Runs this command line again in a guest, and returns its exit status.
  [[nodiscard]] int run_in_guest(std::vector<std::filesystem::path> writable,
                                 bool tests_kernel = false) const;
  // The same, or nothing if the devices are here.
  // A guest that tests its kernel stops at an oops, and this then throws host::GuestPanicked.
  std::optional<int> move_to_guest(Output& output, bool tests_kernel = false) const;
  // These options as they were given, with a space before each.
  [[nodiscard]] std::string words() const;
  [[nodiscard]] const std::string& kernel() const { return kernel_; }
  [[nodiscard]] const ModuleChoice& modules() const { return modules_; }

 private:
  bool host_ = false;
  std::string kernel_;
  ModuleChoice modules_;
};

// What a scenario runs on: --backend, --profile, --seed, --defect, and the guest's options.
//   backend.add_options(command);  ...  if (auto status = backend.enter(output)) return *status;
//   run_isolated(scenario, backend.options_for(scenario));
class BackendChoice {
 public:
  void add_options(cli::Command& command);

  void check() const;  // Throws BadInput.
  // Call once the input has been checked. Loads the defect by executing this command line again, and then
  // does as GuestChoice::move_to_guest() if the backend is real.
  std::optional<int> enter(Output& output) const;
  // Call before that, or before a campaign, with the scenarios that are to run.
  void prepare_for(std::span<const scenario::Scenario> scenarios, const Output& output) const;

  // The command line wins over the scenario's own seed and profile.
  [[nodiscard]] scenario::Options options_for(const scenario::Scenario& scenario) const;
  // A command that runs `file` again in the same way.
  [[nodiscard]] std::string rerun_command(const std::filesystem::path& file,
                                          const scenario::Options& options) const;
  // The options that chose the backend and the defect, with a space before each.
  [[nodiscard]] std::string words() const;
  [[nodiscard]] const GuestChoice& guest() const { return guest_; }
  [[nodiscard]] scenario::TargetSettings target_for(std::optional<scenario::Scenario> scenario) const;

 private:
  Backend backend_ = Backend::sim;
  std::string profile_;
  std::string defect_;
  std::optional<std::uint64_t> seed_;
  GuestChoice guest_;
};

}  // namespace verbstorm::tools
