#pragma once

#include <infiniband/verbs.h>

#include "sim/core/types.hpp"

namespace verbstorm {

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
