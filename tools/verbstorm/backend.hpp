#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sim/report/phrases.hpp"
#include "sim/scenario/run/run.hpp"
#include "tools/cli/command.hpp"
#include "tools/verbstorm/output.hpp"

namespace verbstorm::tools {

using report::path_word;
using report::shell_word;

// Where real devices come from: --host and --kernel.
class GuestChoice {
 public:
  void add_options(cli::Command& command);
  void check() const;  // Throws BadInput.
  // Runs this command line again in the guest and returns its exit status. Returns nothing if the devices
  // are to be had right here: inside the guest, or under --host.
  std::optional<int> move_to_guest(Output& output) const;
  // These options as they were given, with a space before each.
  [[nodiscard]] std::string words() const;

 private:
  bool host_ = false;
  std::string kernel_;
};

// What a scenario runs on: --backend, --profile, --seed, --defect, and the guest's options.
//   backend.add_options(command);  ...  if (auto status = backend.enter(output)) return *status;
//   run_isolated(scenario, backend.options_for(scenario));
class Backend {
 public:
  void add_options(cli::Command& command);

  // Checks the options, and loads the defect by executing this command line again.
  void load(const Output& output) const;
  // Call once the input has been checked. Does as load(), and then as GuestChoice::move_to_guest() if the
  // backend is real.
  std::optional<int> enter(Output& output) const;

  // The command line wins over the scenario's own seed and profile.
  [[nodiscard]] run::Options options_for(const scenario::Scenario& scenario) const;
  // A command that runs `file` again in the same way.
  [[nodiscard]] std::string rerun_command(const std::filesystem::path& file,
                                          const run::Options& options) const;
  // The options that chose the backend and the defect, with a space before each.
  [[nodiscard]] std::string words() const;
  [[nodiscard]] bool names_profile() const { return !profile_.empty(); }

 private:
  std::string backend_ = "sim";
  std::string profile_;
  std::string defect_;
  std::optional<std::uint64_t> seed_;
  GuestChoice guest_;
};

}  // namespace verbstorm::tools
