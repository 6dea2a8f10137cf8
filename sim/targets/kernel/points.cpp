#include "sim/targets/kernel/points.hpp"

#include <cerrno>

#include "sim/core/units.hpp"
#include "sim/faults/names.hpp"

namespace verbstorm::kernel {

std::span<const PointInfo> all_points() {
  static const std::vector<PointInfo> points = [] {
#define VERBSTORM_POINT(name, alias, sort, error) {#name, alias, sort, error},
    std::vector<PointInfo> all{VS_CALLS(VERBSTORM_POINT)};
#undef VERBSTORM_POINT
    // The kernel numbers its events as rdma-core does.
    for (int event = 0; event <= RDMA_CM_EVENT_TIMEWAIT_EXIT; ++event)
      all.push_back({faults::name(static_cast<rdma_cm_event_type>(event)), "", VS_EVENT});
    return all;
  }();
  return points;
}

PointSet find_points(std::string_view word) {
  if (const auto event = faults::find_cm_event(word)) word = faults::name(*event);
  if (equal_ignoring_case(word, "rdma_connect_locked")) word = "rdma_connect";
  PointSet set = 0;
  for (PointSet bit = 1; const PointInfo& point : all_points()) {
    if (equal_ignoring_case(word, point.name) || (!word.empty() && equal_ignoring_case(word, point.alias)) ||
        (equal_ignoring_case(word, "any") && point.sort == VS_CONTROL)) {
      set |= bit;
    }
    bit <<= 1U;
  }
  return set;
}

}  // namespace verbstorm::kernel
