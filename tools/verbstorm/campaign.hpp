#pragma once

#include "fuzz/search/campaign.hpp"
#include "tools/verbstorm/backend.hpp"
#include "tools/verbstorm/campaign_summary.hpp"

namespace verbstorm::tools {

// What `fuzz`, `sweep` and `exec` share: a campaign's options, the place where it runs, and what it prints.
class CampaignOptions {
 public:
  // --jobs and --shard.
  void add_options(cli::Command& command);
  // --runs, --time, --max-failures and --shrink-runs. The help gives each default as the command has it.
  struct Defaults {
    std::string runs, max_failures, shrink_runs;
  };
  void add_fuzz_options(cli::Command& command, const Defaults& defaults);
  // For a command that has --sweep and --fuzz, and makes one run without them. Throws BadInput.
  void check(bool sweep, bool fuzz) const;

  // Whether this process only makes runs for a campaign on the host.
  static bool is_job();

  // The options that were given replace the limits in `plan`. Returns the exit status.
  int run(run::Target& target, fuzz::Plan plan, const GuestChoice& guest, Output& output,
          JsonFormat json) const;
  // A campaign for each name, one after another, with one report for them all.
  int run_each(const std::vector<std::string>& names,
               const std::function<std::unique_ptr<run::Target>(const std::string&)>& make, fuzz::Plan plan,
               const GuestChoice& guest, Output& output) const;

 private:
  void set_limits(fuzz::Plan& plan, Output& output) const;

  std::optional<std::uint64_t> jobs_, runs_, max_failures_, shrink_runs_;
  std::optional<fuzz::Shard> shard_;
  std::optional<Duration> time_;
};

}  // namespace verbstorm::tools
