// Measures each group of rows in a process of its own, on the host or in the guest, and prints the table.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "tools/bench/json.hpp"
#include "tools/bench/rows.hpp"
#include "tools/cli/command.hpp"
#include "tools/rtrs-blk/rig/programs.hpp"

namespace verbstorm::bench {
namespace {

struct Settings {
  std::vector<std::string> groups;
  Plan plan;
  std::string accelerator = "tcg";
  std::string json;
  bool raw = false;
};

const Group& group_named(const std::string& name) {
  const auto found = std::ranges::find(all_groups(), name, &Group::name);
  if (found == all_groups().end())
    throw BadInput(fmt::format("there is no group \"{}\"; --help lists them", name));
  return *found;
}

int print_samples(Settings& settings) {
  for (const std::string& name : settings.groups) {
    settings.plan.record = [&name](const std::string& row, double figure, double baseline) {
      fmt::print("sample {}/{} {} {}\n", name, row, figure, baseline);
    };
    group_named(name).measure(settings.plan);
  }
  return 0;
}

std::vector<Row> measure(const Group& group, const Plan& plan) {
  const std::string output = blk::must_run(
      fmt::format("{} '{}' --raw --repeats {} --fuzz-runs {} {}", group.in_guest ? "verbstorm vm --" : "",
                  own_program().string(), plan.repeats, plan.fuzz_runs, group.name));
  std::vector<Row> rows = all_rows();
  std::erase_if(rows, [&](const Row& row) { return row.group() != group.name; });
  std::istringstream words(output);
  for (std::string word; words >> word;) {
    const auto row = std::ranges::find(rows, word, &Row::id);
    if (row != rows.end()) words >> row->figures.emplace_back() >> row->baselines.emplace_back();
  }
  for (const Row& row : rows) {
    if (row.figures.empty()) throw RigBroke(fmt::format("{} was not measured:\n{}", row.id, output));
  }
  return rows;
}

std::map<std::string, std::string> conditions(const Settings& settings) {
  const auto answer = [](const std::string& command) {
    return blk::must_run("printf %s \"$(" + command + ")\"");
  };
  return {{"cpu", answer("sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo")},
          {"cores", answer("nproc")},
          {"load before", answer("cut -d' ' -f1 /proc/loadavg")},
          {"guest", settings.accelerator == "tcg" ? "emulated CPU (tcg)" : "kvm"},
          {"repeats", std::to_string(settings.plan.repeats)},
          {"fuzz runs for memory", std::to_string(settings.plan.fuzz_runs)}};
}

int print_table(const Settings& settings) {
  std::vector<Group> groups = settings.groups.empty() ? all_groups() : std::vector<Group>();
  for (const std::string& name : settings.groups) groups.push_back(group_named(name));
  ::setenv("VERBSTORM_ACCEL", settings.accelerator.c_str(), 1);
  const auto setting = conditions(settings);
  for (const auto& [name, value] : setting) fmt::print("{}: {}\n", name, value);
  fmt::print("\n{}", heading());

  std::vector<Row> measured;
  ExitStatus status = ExitStatus::passed;
  for (const Group& group : groups) {
    if (!settings.json.empty()) write_file(settings.json, to_json(measured, setting));
    std::fflush(stdout);
    try {
      for (const Row& row : measure(group, settings.plan)) fmt::print("{}", line(measured.emplace_back(row)));
    } catch (const RigBroke& failure) {
      fmt::print("{}: NOT MEASURED: {}\n", group.name, failure.what());
      status = ExitStatus::rig_broke;
    }
  }
  if (!settings.json.empty()) write_file(settings.json, to_json(measured, setting));
  return static_cast<int>(status);
}

void define(cli::Command& command) {
  auto& settings = command.make<Settings>();
  std::string names;
  for (const Group& group : all_groups()) names += " " + group.name;
  command.positionals("GROUP", "The rows to measure (default: all):" + names, settings.groups,
                      cli::Command::Need::optional);
  command.option(
      "--repeats", "N", "Of each figure and its baseline, in turn (default 3)",
      [&](const std::string& text) { settings.plan.repeats = static_cast<int>(parse_integer(text, 1, 99)); });
  command.option("--fuzz-runs", "N", "The campaign whose memory is measured (default 10000)",
                 [&](const std::string& text) {
                   settings.plan.fuzz_runs = static_cast<int>(parse_integer(text, 10, 1'000'000'000));
                 });
  command.choice("--accelerator", {"tcg", "kvm"}, "For the guest (default tcg, which emulates the CPU)",
                 settings.accelerator);
  command.option("--json", "FILE", "Write the table here too, with every repeat", settings.json);
  command.flag("--raw", "Measure in this process, wherever it is, and print only the samples", settings.raw);
  command.example("ci/bench\nci/bench --repeats 5 serve-off pair\nci/bench --fuzz-runs 1000000 memory");
  command.action([&settings] { return settings.raw ? print_samples(settings) : print_table(settings); });
}

}  // namespace
}  // namespace verbstorm::bench

int main(int argc, char** argv) {
  using namespace verbstorm;
  try {
    return cli::run(
        {"ci/bench", "", "Prints each figure beside its baseline from the same run.", bench::define}, argc,
        argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench: {}\n", error.what());
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return static_cast<int>(failure != nullptr ? failure->status() : ExitStatus::rig_broke);
  }
}
