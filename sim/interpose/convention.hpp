#pragma once

#include <cerrno>
#include <cstdlib>
#include <type_traits>

#include "sim/interpose/invocation.hpp"

// Turns a typed call into an Invocation, and knows how each function reports failure.
namespace verbstorm::interpose {

template <Op op>
using ResultOf = typename Signature<op>::Result;
template <Op op, std::size_t index>
using Parameter = std::tuple_element_t<index, typename Signature<op>::Arguments>;

enum class Convention : std::uint8_t { infallible, null_pointer, minus_one, negative, error_number };

template <Op op>
constexpr Convention convention() {
  if (std::is_void_v<ResultOf<op>> || op == Op::ibv_get_device_guid || op == Op::ibv_get_device_index ||
      op == Op::ibv_query_qp_data_in_order) {
    return Convention::infallible;
  }
  if (std::is_pointer_v<ResultOf<op>>) return Convention::null_pointer;
  if (op == Op::ibv_poll_cq || op == Op::_ibv_query_gid_table || op == Op::ibv_resolve_eth_l2_from_gid) {
    return Convention::negative;
  }
  const bool minus_one =
      is_cm(op) || op == Op::ibv_close_device || op == Op::ibv_query_gid || op == Op::ibv_query_gid_type ||
      op == Op::ibv_query_pkey || op == Op::ibv_get_pkey_index || op == Op::ibv_init_ah_from_wc ||
      op == Op::ibv_rereg_mr || op == Op::ibv_get_async_event || op == Op::ibv_get_cq_event;
  return minus_one ? Convention::minus_one : Convention::error_number;
}

template <Op op>
int error_of(ResultOf<op> result) {
  constexpr Convention kind = convention<op>();
  if constexpr (kind == Convention::infallible) {
    return 0;
  } else if constexpr (kind == Convention::negative) {
    return result < 0 ? static_cast<int>(-result) : 0;
  } else if constexpr (kind == Convention::error_number) {
    // Some providers return the errno negated, or -1 and leave it in errno.
    return result == -1 && errno != 0 ? errno : std::abs(result);
  } else if constexpr (kind == Convention::null_pointer) {
    return result != nullptr ? 0 : errno != 0 ? errno : EINVAL;
  } else {
    const bool failed = op == Op::ibv_get_pkey_index ? result < 0 : result != 0;
    return !failed ? 0 : errno != 0 ? errno : EINVAL;
  }
}

template <Op op>
void answer(Invocation& call, int error) {
  call.error = error;
  constexpr Convention kind = convention<op>();
  if constexpr (kind == Convention::minus_one) {
    call.result_slot<op>() = error != 0 ? -1 : 0;
  } else if constexpr (kind == Convention::negative) {
    call.result_slot<op>() = -error;
  } else if constexpr (kind == Convention::error_number) {
    call.result_slot<op>() = error;
  }
  if constexpr (op == Op::ibv_post_send || op == Op::ibv_post_recv || op == Op::ibv_post_srq_recv) {
    const auto& [queue, wr, bad_wr] = call.args<op>();
    if (bad_wr != nullptr) *bad_wr = wr;
  } else if constexpr (op == Op::ibv_get_device_list || op == Op::rdma_get_devices) {
    if (int* count = std::get<0>(call.args<op>())) *count = 0;
  }
}

template <Op op, typename Function>
void provide(Invocation& call) {
  const auto function = reinterpret_cast<Function>(call.target);
  if (function == nullptr) {
    answer<op>(call, std::is_void_v<ResultOf<op>> ? 0 : EOPNOTSUPP);
  } else if constexpr (std::is_void_v<ResultOf<op>>) {
    std::apply(function, call.args<op>());
  } else {
    call.error = error_of<op>(call.result_slot<op>() = std::apply(function, call.args<op>()));
  }
}

template <typename First, typename... Rest>
void note_subject(Invocation& call, First first, Rest... /*rest*/) {
  if constexpr (std::is_same_v<First, rdma_cm_id*>) call.id = first;
  if constexpr (std::is_same_v<First, ibv_qp*>) call.qp = first;
  if constexpr (std::is_same_v<First, ibv_qp_ex*>) call.qp = reinterpret_cast<ibv_qp*>(first);  // qp_base
}
inline void note_subject(Invocation& /*call*/) {}

// Makes an Invocation of a call to `function` from `site`, and has `serve` answer it.
template <Op op, typename Serve, typename Returned, typename... Parameters>
Returned invoke_through(Serve serve, Returned (*function)(Parameters...), const void* site,
                        std::type_identity_t<Parameters>... parameters) {
  typename Signature<op>::Arguments arguments{parameters...};
  std::conditional_t<std::is_void_v<Returned>, char, Returned> result{};
  Invocation call;
  call.op = op;
  call.arguments = &arguments;
  call.site = site;
  call.provide = provide<op, decltype(function)>;
  call.answer = answer<op>;
  call.target = reinterpret_cast<void (*)()>(function);
  call.storage = &result;
  note_subject(call, parameters...);

  const int errno_before = errno;
  serve(call);
  errno = call.error != 0 ? call.error : errno_before;  // The bench's own system calls leave no mark.
  if constexpr (!std::is_void_v<Returned>) return result;
}

// Calls `function` through the pipeline, as the program did at `site`.
template <Op op, typename Returned, typename... Parameters>
Returned invoke(Returned (*function)(Parameters...), const void* site, Parameters... parameters) {
  const auto serve = [](Invocation& call) {
    if (!intercept(call)) call.provide(call);
  };
  return invoke_through<op>(serve, function, site, parameters...);
}

}  // namespace verbstorm::interpose
