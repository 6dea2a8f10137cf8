#include <fmt/core.h>

#include <algorithm>

#include "tools/verbstorm/campaign_summary.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

namespace fs = std::filesystem;

struct MergeSettings {
  std::vector<std::string> folders;
  Output output;
};

// A folder's shards, or else its own results. Beside shards, those are what an earlier merge left.
std::vector<fs::path> results_in(const fs::path& folder) {
  if (!fs::is_directory(folder)) throw BadInput(fmt::format("{} is not a folder", folder.string()));
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path file = entry.path() / fuzz::results_file_name;
    if (entry.path().filename().string().starts_with("shard-") && fs::exists(file)) files.push_back(file);
  }
  if (files.empty() && fs::exists(folder / fuzz::results_file_name))
    files.push_back(folder / fuzz::results_file_name);
  if (files.empty()) {
    throw BadInput(fmt::format("{} holds no {}; name the --out folder of a campaign", folder.string(),
                               fuzz::results_file_name));
  }
  std::ranges::sort(files);
  return files;
}

fuzz::Results join_all(const std::vector<std::string>& folders) {
  fuzz::Results whole;
  for (const std::string& folder : folders) {
    for (const fs::path& file : results_in(folder)) {
      const fuzz::Results part = fuzz::load_results(file);
      try {
        merge(whole, part);
      } catch (const BadInput& error) {
        throw BadInput(fmt::format("cannot merge {}: {}", file.string(), error.what()));
      }
    }
  }
  return whole;
}

// Empty if all are there. The shards are in order.
std::string missing_shards(const std::vector<fuzz::Shard>& shards) {
  const std::uint64_t all = shards.front().count;
  if (shards.size() == all) return "";
  std::uint64_t first = 0;
  while (first < shards.size() && shards[first].index == first) ++first;
  return fmt::format("only {} of the campaign's {} shards are here; the first one missing is {}/{}",
                     shards.size(), all, first, all);
}

int merge_folders(MergeSettings& settings) {
  fuzz::Results whole = join_all(settings.folders);
  Output& output = settings.output;
  output.prepare();
  if (const std::string reason = missing_shards(whole.shards); !reason.empty()) {
    output.add({.scenario = "shards",
                .backend = whole.target.backend,
                .seed = whole.seed,
                .verdict = Verdict::error,
                .reason = reason});
  }
  for (const fuzz::Discovery& finding : whole.findings) {
    output.add({.scenario = finding.replay.parent_path().filename(),
                .backend = whole.target.backend,
                .kernel = whole.kernel,
                .defect = whole.target.defect,
                .seed = whole.seed,
                .verdict = Verdict::fail,
                .findings = {{finding.kind, finding.message}},
                .replay = finding.replay,
                .reproduced = finding.reproduced});
  }
  save_results(whole, output.folder());
  return conclude_campaign(whole, output, JsonFormat::campaign);
}

void define_merge(cli::Command& command) {
  auto& settings = command.make<MergeSettings>();
  command.positionals("FOLDER", "The --out folders of the shards", settings.folders,
                      cli::Command::Need::required);
  settings.output.add_campaign_options(command);
  command.example("mpirun -n 8 verbstorm fuzz --time 10min --out night\nverbstorm merge night --out night");
  command.action([&settings] { return merge_folders(settings); });
}

const Subcommand merge_command("merge", "Join the shards of a campaign", define_merge);

}  // namespace
}  // namespace verbstorm::tools
