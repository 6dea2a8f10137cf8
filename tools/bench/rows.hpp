#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/bench/table.hpp"

namespace verbstorm::bench {

struct Plan {
  int repeats = 3;
  int fuzz_runs = 10'000;  // For the worker's memory.
  // Takes one repeat of a row: the figure, and the baseline that was measured next to it.
  std::function<void(const std::string& name, double figure, double baseline)> record;
};

struct Group {
  std::string name;
  bool in_guest = false;
  void (*measure)(const Plan&) = nullptr;
};

std::vector<Row> all_rows();
const std::vector<Group>& all_groups();

void measure_simulation(const Plan& plan);
void measure_switch(const Plan& plan);
void measure_scaling(const Plan& plan);
void measure_fuzzing(const Plan& plan);
void measure_against_release(const Plan& plan);
void measure_program_fuzzing(const Plan& plan);
void measure_program_memory(const Plan& plan);
void measure_worker_memory(const Plan& plan);

void measure_serving(const Plan& plan, bool always_invalidate);
void measure_pair(const Plan& plan);
void measure_exec(const Plan& plan);
void measure_boot(const Plan& plan);
void measure_kernel(const Plan& plan);

}  // namespace verbstorm::bench
