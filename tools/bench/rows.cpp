#include "tools/bench/rows.hpp"

namespace verbstorm::bench {

std::vector<Row> all_rows() {
  using enum Target::Of;
  using enum Target::Bound;
  std::vector<Row> rows{
      {"sim/open-io-close", "runs/s", "the same scenario on rxe", Target{ratio, at_least, 300}},
      {"sim/per-core", "runs/s", "the same scenario on rxe", Target{figure, at_least, 3000}},
      {"fuzz/one-job", "runs/s", "itself", Target{figure, at_least, 1000}},
      {"fuzz/two-jobs", "runs/s", "one job", Target{ratio, at_least, 1.8}},
      {"release/same-scenarios", "runs/s", "the last release", Target{ratio, at_least, 3}},
      {"release/own-scenarios", "runs/s", "the last release", Target{ratio, at_least, 3}},
      {"program/one-job", "runs/s", "the same fuzz on rxe", Target{ratio, at_least, 100}},
      {"program/per-core", "runs/s", "the same fuzz on rxe", Target{figure, at_least, 70}},
      {"program/two-jobs", "runs/s", "one job", Target{ratio, at_least, 1.8}},
      {"switch/point", "ns", "a bare Boost.Context switch", Target{ratio, at_most, 8}},
  };
  for (const auto& [group, share] : {std::pair<std::string, double>{"serve-off", 1}, {"serve-on", 0.7}}) {
    for (const char* load : {"write-4k", "read-4k", "write-64k", "read-64k"}) {
      rows.push_back(
          {group + "/" + load, "requests/s", "the kernel's server", Target{ratio, at_least, share}});
    }
    rows.push_back({group + "/depth-1", "1/latency", "the kernel's server", Target{ratio, at_least, share}});
  }
  rows.insert(
      rows.end(),
      {
          {"pair/write-4k-off", "requests/s", "ib_write_bw", Target{ratio, at_least, 0.8}},
          {"pair/write-4k-on", "requests/s", "ib_write_bw"},
          {"exec/ib_write_bw", "messages/s", "ib_write_bw alone", Target{ratio, at_least, 0.9}},
          {"boot/vm-true", "s", "a cold boot", Target{figure, at_most, 3}},
          {"kernel/rnbd", "s", "one run in a guest of its own", Target{figure, at_most, 2}},
          {"kernel/nvme", "s", "one run in a guest of its own", Target{figure, at_most, 2}},
          {"kernel/smb-direct", "s", "one run in a guest of its own", Target{figure, at_most, 2}},
          // A scenario has at most eight paths, so the bound is scaled down with them.
          {"scale/paths-time", "ms", "1 path against 8", Target{ratio, at_most, 9.6}},
          {"scale/paths-memory", "KiB", "1 path against 8", Target{ratio, at_most, 9.6}},
          {"scale/requests-time", "ms", "500 requests against 5,000", Target{ratio, at_most, 12}},
          {"scale/requests-memory", "KiB", "500 requests against 5,000", Target{ratio, at_most, 12}},
          {"scale/time-time", "ms", "300 virtual seconds against 3,000", Target{ratio, at_most, 12}},
          {"scale/time-memory", "KiB", "300 virtual seconds against 3,000", Target{ratio, at_most, 12}},
          {"program-memory/peak", "MiB", "a tenth of the runs", Target{ratio, at_most, 1.1}},
          {"memory/worker", "MiB", "a tenth of the runs", Target{figure, at_most, 200}},
      });
  return rows;
}

const std::vector<Group>& all_groups() {
  static const std::vector<Group> groups{
      {"sim", false, measure_simulation},
      {"fuzz", false, measure_fuzzing},
      {"release", false, measure_against_release},
      {"program", false, measure_program_fuzzing},
      {"switch", false, measure_switch},
      {"serve-off", true, [](const Plan& plan) { measure_serving(plan, false); }},
      {"serve-on", true, [](const Plan& plan) { measure_serving(plan, true); }},
      {"pair", true, measure_pair},
      {"exec", true, measure_exec},
      {"boot", false, measure_boot},
      {"kernel", false, measure_kernel},
      {"scale", false, measure_scaling},
      {"program-memory", false, measure_program_memory},
      {"memory", false, measure_worker_memory},
  };
  return groups;
}

}  // namespace verbstorm::bench
