#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <string_view>

#include "sim/core/types.hpp"

// What the layers need to know of rdma-core's events.
namespace verbstorm {

// In the order of rdma_cm_event_type, which is part of the ABI.
inline constexpr auto cm_event_names = std::to_array<std::string_view>(
    {"ADDR_RESOLVED", "ADDR_ERROR", "ROUTE_RESOLVED", "ROUTE_ERROR", "CONNECT_REQUEST", "CONNECT_RESPONSE",
     "CONNECT_ERROR", "UNREACHABLE", "REJECTED", "ESTABLISHED", "DISCONNECTED", "DEVICE_REMOVAL",
     "MULTICAST_JOIN", "MULTICAST_ERROR", "ADDR_CHANGE", "TIMEWAIT_EXIT"});
static_assert(cm_event_names[RDMA_CM_EVENT_TIMEWAIT_EXIT] == "TIMEWAIT_EXIT");

// Which member of an asynchronous event's `element` is set: a QP, a CQ or an SRQ. An event about a port or
// the whole device concerns the context.
constexpr ObjectKind element_kind(ibv_event_type type) {
  switch (type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return ObjectKind::qp;
    case IBV_EVENT_CQ_ERR:
      return ObjectKind::cq;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return ObjectKind::srq;
    default:
      return ObjectKind::context;
  }
}

// Null for an event about a port or the device.
inline const void* element_of(const ibv_async_event& event) {
  return element_kind(event.event_type) == ObjectKind::context ? nullptr : event.element.qp;
}

}  // namespace verbstorm
