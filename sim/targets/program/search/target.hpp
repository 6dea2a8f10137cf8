#pragma once

#include "sim/run/target.hpp"
#include "sim/targets/program/launch.hpp"
#include "sim/targets/program/search/suppressions.hpp"
#include "sim/targets/program/search/vocabulary.hpp"

// Somebody's unmodified program, as the search engine sees it. Its inputs are lists of faults.
namespace verbstorm::exec {

struct TargetSettings {
  Launch launch;                    // The program, where it runs, and the faults that are in every run.
  std::optional<Duration> timeout;  // By default the baseline decides.
  Suppressions suppressions;
  // If it is named, a line that would hide each error is appended to this file, by whichever process sees it.
  std::filesystem::path new_suppressions;
  Sorts sorts = Sorts().set();  // Of the faults that a search adds.
  bool can_cut_links = true;
  std::string name;        // By default the program's.
  bool searching = false;  // Otherwise only the baseline is run, on this process's standard streams.
  std::optional<std::uint64_t> seed;  // As given. On real devices it is only copied into the results.
  std::function<std::string()>
      rerun_options;  // What else `verbstorm exec` needs, with a space before each word.

  void keep_suppressions_for(const RunResult& result) const;
};

// The settings must outlive it.
std::unique_ptr<run::Target> make_target(TargetSettings& settings);

}  // namespace verbstorm::exec
