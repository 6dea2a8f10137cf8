#include "sim/faults/names.hpp"

#include <array>
#include <vector>

#include "sim/core/events.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::faults {
namespace {

using namespace std::string_view_literals;

// Each in the order of its enumeration, which is part of rdma-core's ABI.
constexpr std::array statuses = {
    "SUCCESS"sv,          "LOC_LEN_ERR"sv,       "LOC_QP_OP_ERR"sv,     "LOC_EEC_OP_ERR"sv,
    "LOC_PROT_ERR"sv,     "WR_FLUSH_ERR"sv,      "MW_BIND_ERR"sv,       "BAD_RESP_ERR"sv,
    "LOC_ACCESS_ERR"sv,   "REM_INV_REQ_ERR"sv,   "REM_ACCESS_ERR"sv,    "REM_OP_ERR"sv,
    "RETRY_EXC_ERR"sv,    "RNR_RETRY_EXC_ERR"sv, "LOC_RDD_VIOL_ERR"sv,  "REM_INV_RD_REQ_ERR"sv,
    "REM_ABORT_ERR"sv,    "INV_EECN_ERR"sv,      "INV_EEC_STATE_ERR"sv, "FATAL_ERR"sv,
    "RESP_TIMEOUT_ERR"sv, "GENERAL_ERR"sv};
static_assert(statuses[IBV_WC_GENERAL_ERR] == "GENERAL_ERR");

constexpr std::array async_events = {"CQ_ERR"sv,
                                     "QP_FATAL"sv,
                                     "QP_REQ_ERR"sv,
                                     "QP_ACCESS_ERR"sv,
                                     "COMM_EST"sv,
                                     "SQ_DRAINED"sv,
                                     "PATH_MIG"sv,
                                     "PATH_MIG_ERR"sv,
                                     "DEVICE_FATAL"sv,
                                     "PORT_ACTIVE"sv,
                                     "PORT_ERR"sv,
                                     "LID_CHANGE"sv,
                                     "PKEY_CHANGE"sv,
                                     "SM_CHANGE"sv,
                                     "SRQ_ERR"sv,
                                     "SRQ_LIMIT_REACHED"sv,
                                     "QP_LAST_WQE_REACHED"sv,
                                     "CLIENT_REREGISTER"sv,
                                     "GID_CHANGE"sv,
                                     "WQ_FATAL"sv};
static_assert(async_events[IBV_EVENT_WQ_FATAL] == "WQ_FATAL");

constexpr std::array queues = {"completion"sv, "send_completion"sv, "receive_completion"sv};

std::string_view name_in(std::span<const std::string_view> names, std::size_t index) {
  return index < names.size() ? names[index] : "UNKNOWN";
}

template <typename Enum>
std::optional<Enum> find_in(std::span<const std::string_view> names, std::string_view prefix,
                            std::string_view word) {
  if (equal_ignoring_case(word.substr(0, prefix.size()), prefix)) word.remove_prefix(prefix.size());
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (equal_ignoring_case(word, names[index])) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

std::vector<Point> list_points() {
  std::vector<Point> points;
  for (std::size_t op = 0; op < op_count; ++op) {
    if (const Point point = Point::call(static_cast<Op>(op)); point.code == op) points.push_back(point);
  }
  for (std::size_t event = 0; event < cm_event_names.size(); ++event) {
    points.push_back(Point::event(static_cast<rdma_cm_event_type>(event)));
  }
  for (std::size_t queue = 0; queue < queues.size(); ++queue) {
    points.push_back(Point::completion(static_cast<Point::Queue>(queue)));
  }
  points.push_back(Point::alloc());
  return points;
}

}  // namespace

std::string_view name(Point point) {
  switch (point.kind) {
    case Point::Kind::call:
      return name_in(op_names, point.code);
    case Point::Kind::event:
      return name_in(cm_event_names, point.code);
    case Point::Kind::completion:
      return name_in(queues, point.code);
    case Point::Kind::start:
      return "start";
    case Point::Kind::any_call:
      return "any";
    case Point::Kind::alloc:
      break;
  }
  return "alloc";
}

std::string_view name(Outage::Kind kind) {
  return name_in(std::array{"down"sv, "loss"sv, "no_route"sv}, static_cast<std::size_t>(kind));
}

std::string_view name(rdma_cm_event_type event) {
  return name_in(cm_event_names, event);
}

std::string_view name(ibv_wc_status status) {
  return name_in(statuses, status);
}

std::string_view name(ibv_event_type event) {
  return name_in(async_events, event);
}

std::optional<Point> find_point(std::string_view word) {
  if (const auto op = find_in<Op>(op_names, "", word)) return Point::call(*op);
  if (const auto event = find_cm_event(word)) return Point::event(*event);
  if (const auto queue = find_in<Point::Queue>(queues, "", word)) return Point::completion(*queue);
  for (const Point point : {Point::alloc(), Point::start(), Point::any_call()}) {
    if (equal_ignoring_case(word, name(point))) return point;
  }
  return std::nullopt;
}

std::optional<rdma_cm_event_type> find_cm_event(std::string_view word) {
  return find_in<rdma_cm_event_type>(cm_event_names, "RDMA_CM_EVENT_", word);
}

std::optional<ibv_wc_status> find_status(std::string_view word) {
  return find_in<ibv_wc_status>(statuses, "IBV_WC_", word);
}

std::optional<ibv_event_type> find_async_event(std::string_view word) {
  return find_in<ibv_event_type>(async_events, "IBV_EVENT_", word);
}

std::span<const Point> all_points() {
  // Never destroyed: a program's threads may go on calling while it exits.
  static const auto& points = *new std::vector<Point>(list_points());
  return points;
}

}  // namespace verbstorm::faults
