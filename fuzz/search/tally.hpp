#pragma once

#include "sim/core/coverage.hpp"

namespace verbstorm::fuzz {

// What a number of runs add up to, in whatever order and by however many workers they were made.
struct Tally {
  std::uint64_t runs = 0;
  std::uint64_t skipped = 0;  // Of those, how many could not be made, or missed their swept fault.
  std::uint64_t faults_fired = 0;
  std::uint64_t trace_digest = 0;  // Of the seed and trace hash of each run that passed.
  Coverage coverage;

  Tally& operator+=(const Tally& other) {
    runs += other.runs;
    skipped += other.skipped;
    faults_fired += other.faults_fired;
    trace_digest += other.trace_digest;
    for (const auto& [category, counts] : other.coverage) {
      for (const auto& [what, count] : counts) coverage[category][what] += count;
    }
    return *this;
  }
};

}  // namespace verbstorm::fuzz
