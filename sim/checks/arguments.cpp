#include "sim/checks/arguments.hpp"

#include "sim/core/events.hpp"

#include <type_traits>

namespace verbstorm::checks {
namespace {

template <typename Type>
constexpr ObjectKind kind_of = ObjectKind::none;
// clang-format off
template <> constexpr ObjectKind kind_of<ibv_context*> = ObjectKind::context;
template <> constexpr ObjectKind kind_of<ibv_pd*> = ObjectKind::pd;
template <> constexpr ObjectKind kind_of<ibv_mr*> = ObjectKind::mr;
template <> constexpr ObjectKind kind_of<ibv_mw*> = ObjectKind::mw;
template <> constexpr ObjectKind kind_of<ibv_cq*> = ObjectKind::cq;
template <> constexpr ObjectKind kind_of<ibv_cq_ex*> = ObjectKind::cq;
template <> constexpr ObjectKind kind_of<ibv_comp_channel*> = ObjectKind::comp_channel;
template <> constexpr ObjectKind kind_of<ibv_qp*> = ObjectKind::qp;
template <> constexpr ObjectKind kind_of<ibv_qp_ex*> = ObjectKind::qp;
template <> constexpr ObjectKind kind_of<ibv_srq*> = ObjectKind::srq;
template <> constexpr ObjectKind kind_of<ibv_ah*> = ObjectKind::ah;
template <> constexpr ObjectKind kind_of<rdma_event_channel*> = ObjectKind::event_channel;
template <> constexpr ObjectKind kind_of<rdma_cm_id*> = ObjectKind::id;
template <> constexpr ObjectKind kind_of<rdma_cm_event*> = ObjectKind::event;
// clang-format on

template <typename Argument>
void collect(Handles& handles, Argument argument) {
  if constexpr (kind_of<Argument> != ObjectKind::none) {
    if (argument != nullptr) handles.items[handles.count++] = {kind_of<Argument>, argument};
  }
}

void collect(Handles& handles, ibv_qp_init_attr* attributes) {
  if (attributes == nullptr) return;
  collect(handles, attributes->send_cq);
  collect(handles, attributes->recv_cq);
  collect(handles, attributes->srq);
}

void collect(Handles& handles, ibv_qp_init_attr_ex* attributes) {
  if (attributes == nullptr) return;
  if ((attributes->comp_mask & IBV_QP_INIT_ATTR_PD) != 0) collect(handles, attributes->pd);
  collect(handles, attributes->send_cq);
  collect(handles, attributes->recv_cq);
  collect(handles, attributes->srq);
}

void collect(Handles& handles, ibv_cq_init_attr_ex* attributes) {
  if (attributes != nullptr) collect(handles, attributes->channel);
}

void collect(Handles& handles, ibv_srq_init_attr_ex* attributes) {
  if (attributes != nullptr && (attributes->comp_mask & IBV_SRQ_INIT_ATTR_PD) != 0) {
    collect(handles, attributes->pd);
  }
}

void collect(Handles& handles, ibv_mw_bind* bind) {
  if (bind != nullptr && bind->bind_info.length != 0) collect(handles, bind->bind_info.mr);
}

void collect_element(Handles& handles, const ibv_async_event* event) {
  if (event == nullptr) return;
  switch (element_kind(event->event_type)) {
    case ObjectKind::cq:
      return collect(handles, event->element.cq);
    case ObjectKind::qp:
      return collect(handles, event->element.qp);
    case ObjectKind::srq:
      return collect(handles, event->element.srq);
    default:
      return;
  }
}

template <Op op>
Handles given(const Call& call) {
  Handles handles;
  const auto& arguments = call.args<op>();
  if constexpr (op == Op::ibv_ack_async_event) {
    collect_element(handles, std::get<0>(arguments));
  } else if constexpr (op == Op::rdma_create_id || op == Op::rdma_ack_cm_event ||
                       op == Op::rdma_set_local_ece || op == Op::rdma_get_remote_ece) {
    collect(handles, std::get<0>(arguments));  // Null is allowed.
  } else if constexpr (op != Op::rdma_create_event_channel) {
    using First = std::tuple_element_t<0, typename Signature<op>::Arguments>;
    if constexpr (kind_of<First> != ObjectKind::none) {
      handles.items[handles.count++] = {kind_of<First>, std::get<0>(arguments)};
    }
    if constexpr (op == Op::ibv_rereg_mr) {
      if ((std::get<1>(arguments) & IBV_REREG_MR_CHANGE_PD) != 0) collect(handles, std::get<2>(arguments));
    } else if constexpr (op != Op::ibv_query_qp) {  // Whose attributes are its output.
      std::apply([&](auto /*first*/, auto... rest) { (collect(handles, rest), ...); }, arguments);
    }
  }
  return handles;
}

template <Op op>
Handle returned(const Call& call) {
  using Result = typename Signature<op>::Result;
  if constexpr (op == Op::rdma_create_id || op == Op::rdma_get_request) {
    return {ObjectKind::id, *std::get<1>(call.args<op>())};
  } else if constexpr (op == Op::rdma_create_ep) {
    return {ObjectKind::id, *std::get<0>(call.args<op>())};
  } else if constexpr (op == Op::rdma_get_cm_event) {
    return {ObjectKind::event, *std::get<1>(call.args<op>())};
  } else if constexpr (op == Op::ibv_get_cq_event) {
    return {ObjectKind::cq, *std::get<1>(call.args<op>())};
  } else if constexpr (op == Op::ibv_get_async_event) {
    Handles handles;
    collect_element(handles, std::get<1>(call.args<op>()));
    return handles.count > 0 ? handles.items[0] : Handle{};
  } else if constexpr (kind_of<Result> != ObjectKind::none && op != Op::ibv_qp_to_qp_ex) {
    return {kind_of<Result>, call.result<op>()};
  } else {
    return {};
  }
}

}  // namespace

Handles handles_given(const Call& call) {
#define VERBSTORM_GIVEN(function) given<Op::function>,
  static constexpr Handles (*table[])(const Call&) = {VERBSTORM_OPS(VERBSTORM_GIVEN)};
#undef VERBSTORM_GIVEN
  return table[static_cast<std::size_t>(call.op)](call);
}

Handle handle_returned(const Call& call) {
#define VERBSTORM_RETURNED(function) returned<Op::function>,
  static constexpr Handle (*table[])(const Call&) = {VERBSTORM_OPS(VERBSTORM_RETURNED)};
#undef VERBSTORM_RETURNED
  return call.error == 0 ? table[static_cast<std::size_t>(call.op)](call) : Handle{};
}

}  // namespace verbstorm::checks
