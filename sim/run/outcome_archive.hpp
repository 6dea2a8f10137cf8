#pragma once

#include "sim/core/archive.hpp"
#include "sim/run/outcome.hpp"

// An outcome as bytes, between processes of one build.
namespace verbstorm::faults {
void serialize(auto& archive, Visit& visit) {
  static_assert(std::is_trivially_copyable_v<Visit>);
  archive(cereal::binary_data(&visit, sizeof visit));
}
}  // namespace verbstorm::faults

namespace verbstorm::sched {
void serialize(auto& archive, Choice& choice) {
  archive(choice.task, choice.count, choice.kind, choice.value);
}
}  // namespace verbstorm::sched

namespace verbstorm::run {
void serialize(auto& archive, Process& process) {
  archive(process.name, process.exit_status, process.visits, process.leftovers, process.aimed_at);
}
void serialize(auto& archive, Outcome& outcome) {
  archive(outcome.result, outcome.processes, outcome.fired, outcome.choices, outcome.longest_quiet,
          outcome.requests, outcome.points);
}
}  // namespace verbstorm::run
