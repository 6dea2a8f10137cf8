#pragma once

#include <string>

#include "sim/report/excerpt.hpp"

namespace verbstorm::report {

// A sequence diagram in SVG: a lifeline for each task, and one for rdma-core. The page supplies its colours.
std::string sequence_diagram(const Excerpt& told);

}  // namespace verbstorm::report
