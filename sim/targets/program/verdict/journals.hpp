#pragma once

#include "sim/run/outcome.hpp"
#include "sim/targets/program/supervise.hpp"

namespace verbstorm::exec {

// To find a stack's source lines takes longer than a simulated run, so a search has them for errors only.
enum class Detail : std::uint8_t { errors, all };

// What the processes recorded, and how each one ended, as one result with no verdict yet.
run::Outcome join_journals(const Launch& launch, const RunFolder& folder, const Ending& ending,
                           Detail detail);

bool has_kind(const std::vector<Finding>& findings, std::string_view kind);

}  // namespace verbstorm::exec
