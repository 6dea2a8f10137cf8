#pragma once

#include <span>

#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

struct LegalTransition {
  Side side;
  State from;
  State to;
  std::string_view text;  // As a campaign's coverage report has it: "client CONNECTED>CLOSING".
};
std::span<const LegalTransition> legal_transitions();

// Null, after a report, if the protocol does not allow it. Null with no report for a new path's first state.
const LegalTransition* check_transition(Label label, std::string_view from, std::string_view to,
                                        const Report& report);

}  // namespace verbstorm::scenario
