#pragma once

#include <set>

#include "fuzz/search/pool.hpp"

namespace verbstorm::fuzz {

// A case, and a run of it that failed.
struct Failing {
  run::Case what;
  RunResult result;
};

// The simplest case found in `runs` runs whose failure has one of the identities. First the input is cut, and
// then, if the target repeats exactly, the context switches.
Failing shrink(Pool& pool, Failing failing, const std::set<std::string>& identities, std::uint64_t runs);

}  // namespace verbstorm::fuzz
