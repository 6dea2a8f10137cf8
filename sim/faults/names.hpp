#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "sim/faults/fault.hpp"

// The words of the fault grammar. They are printed without rdma-core's prefixes, and found in any letter
// case, with the prefix or without.
namespace verbstorm::faults {

std::string_view name(Point point);
std::string_view name(Outage::Kind kind);
std::string_view name(rdma_cm_event_type event);  // "ROUTE_ERROR"
std::string_view name(ibv_wc_status status);      // "RETRY_EXC_ERR"
std::string_view name(ibv_event_type event);      // "QP_FATAL"
inline constexpr std::string_view qp_error_name = "QP_ERROR";

std::optional<Point> find_point(std::string_view word);
std::optional<rdma_cm_event_type> find_cm_event(std::string_view word);
std::optional<ibv_wc_status> find_status(std::string_view word);
std::optional<ibv_event_type> find_async_event(std::string_view word);

std::span<const Point> all_points();

}  // namespace verbstorm::faults
