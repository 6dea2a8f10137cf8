// The data path has no symbols: the header jumps through function pointers in the objects themselves.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <utility>

#include "sim/interpose/convention.hpp"

namespace verbstorm::interpose {
namespace {

// Each distinct provider function gets a thunk of its own, so a call needs no lookup to find where it was
// going, and still arrives there once the pipeline has gone.
template <Op op, typename Function>
struct Thunks;
template <Op op, typename Returned, typename... Parameters>
struct Thunks<op, Returned (*)(Parameters...)> {
  using Function = Returned (*)(Parameters...);
  static constexpr std::size_t capacity = 16;
  static inline std::array<std::atomic<Function>, capacity> originals{};

  [[gnu::noinline]] static Returned enter(Parameters... parameters, std::size_t slot, const void* site) {
    return invoke<op>(originals[slot].load(std::memory_order_relaxed), site, parameters...);
  }
  template <std::size_t slot>
  static Returned thunk(Parameters... parameters) {
    return enter(parameters..., slot, __builtin_return_address(0));
  }
  template <std::size_t... slots>
  static constexpr std::array<Function, capacity> list(std::index_sequence<slots...> /*unused*/) {
    return {thunk<slots>...};
  }

  static Function original(Function entry) {
    static constexpr auto thunks = list(std::make_index_sequence<capacity>());
    const auto found = std::ranges::find(thunks, entry);
    return found == thunks.end() ? entry : originals[static_cast<std::size_t>(found - thunks.begin())].load();
  }

  static void hook(Function& entry) {
    static constexpr auto thunks = list(std::make_index_sequence<capacity>());
    if (entry == nullptr) return;
    for (std::size_t slot = 0; slot < capacity; ++slot) {
      if (entry == thunks[slot]) return;
      if (originals[slot] == nullptr) originals[slot] = entry;
      if (originals[slot] == entry) {
        entry = thunks[slot];
        return;
      }
    }
    std::fprintf(stderr, "verbstorm: cannot intercept %s: its providers have too many forms of it\n",
                 std::string(name(op)).c_str());
    std::abort();
  }
};

template <Op op, typename Function>
void hook(Function& entry) {
  Thunks<op, Function>::hook(entry);
}

// The table's query_port takes the size of the attributes as well, which its symbol does not. Real contexts
// all hold the same function there, libibverbs' own.
decltype(verbs_context::query_port) original_query_port = nullptr;

int query_whole_port(ibv_context* context, std::uint8_t port, _compat_ibv_port_attr* attributes) {
  return original_query_port(context, port, reinterpret_cast<ibv_port_attr*>(attributes),
                             sizeof(ibv_port_attr));
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes, std::size_t size) {
  ibv_port_attr whole{};
  const int result = invoke<Op::ibv_query_port>(query_whole_port, __builtin_return_address(0), context, port,
                                                reinterpret_cast<_compat_ibv_port_attr*>(&whole));
  if (result != 0) return result;
  std::memset(attributes, 0, size);
  std::memcpy(attributes, &whole, std::min(size, sizeof whole));
  return 0;
}

void hook_query_port(verbs_context& context) {
  if (context.query_port == nullptr) return;
  if (original_query_port == nullptr) original_query_port = context.query_port;
  if (context.query_port == original_query_port) context.query_port = query_port;
}

}  // namespace

void hook_tables(ibv_context* context) {
  if (context == nullptr) return;
  hook<Op::ibv_post_send>(context->ops.post_send);
  hook<Op::ibv_post_recv>(context->ops.post_recv);
  hook<Op::ibv_post_srq_recv>(context->ops.post_srq_recv);
  hook<Op::ibv_poll_cq>(context->ops.poll_cq);
  hook<Op::ibv_req_notify_cq>(context->ops.req_notify_cq);
  hook<Op::ibv_alloc_mw>(context->ops.alloc_mw);
  hook<Op::ibv_bind_mw>(context->ops.bind_mw);
  hook<Op::ibv_dealloc_mw>(context->ops.dealloc_mw);

  verbs_context* extended = verbs_get_ctx(context);
  if (extended == nullptr || extended->sz < sizeof(verbs_context) - offsetof(verbs_context, create_cq_ex))
    return;
  hook<Op::ibv_create_cq_ex>(extended->create_cq_ex);
  hook<Op::ibv_create_qp_ex>(extended->create_qp_ex);
  hook<Op::ibv_create_srq_ex>(extended->create_srq_ex);
  if (extended->sz >= sizeof(verbs_context) - offsetof(verbs_context, query_port)) hook_query_port(*extended);
}

bool post_unseen(ibv_qp* qp, ibv_send_wr* request) {
  const auto entry = qp->context->ops.post_send;
  ibv_send_wr* refused = nullptr;
  return Thunks<Op::ibv_post_send, decltype(ibv_context_ops::post_send)>::original(entry)(qp, request,
                                                                                          &refused) == 0;
}

int poll_unseen(ibv_cq* cq, int most, ibv_wc* into) {
  const auto entry = cq->context->ops.poll_cq;
  return Thunks<Op::ibv_poll_cq, decltype(ibv_context_ops::poll_cq)>::original(entry)(cq, most, into);
}

void abort_unseen(ibv_qp_ex* qp) {
  Thunks<Op::ibv_wr_abort, decltype(qp->wr_abort)>::original(qp->wr_abort)(qp);
}

void hook_tables(ibv_cq_ex* cq) {
  hook<Op::ibv_start_poll>(cq->start_poll);
  hook<Op::ibv_next_poll>(cq->next_poll);
  hook<Op::ibv_end_poll>(cq->end_poll);
}

void hook_tables(ibv_qp_ex* qp) {
  hook<Op::ibv_wr_start>(qp->wr_start);
  hook<Op::ibv_wr_complete>(qp->wr_complete);
  hook<Op::ibv_wr_abort>(qp->wr_abort);
}

}  // namespace verbstorm::interpose
