#pragma once

#include "sim/core/call.hpp"

namespace verbstorm::interpose {

// A call, with the means to make it and to answer it whatever its signature.
struct Invocation : Call {
  // Calls the provider, without the environment's lock, and sets the result and `error`.
  void (*provide)(Invocation&) = nullptr;
  // Sets the result and `error` in the function's own convention. 0 is a success with nothing to return.
  void (*answer)(Invocation&, int error) = nullptr;
  void (*target)() = nullptr;  // The provider's function.
  void* storage = nullptr;     // What `returned` will point at.
  // librdmacm made it for an rsocket. It is nested, but stands for a call of the program's, so faults can
  // strike it.
  bool for_rsocket = false;
  // The first argument, if it is one of these.
  rdma_cm_id* id = nullptr;
  ibv_qp* qp = nullptr;

  template <Op which>
  typename Signature<which>::Result& result_slot() {
    return *static_cast<typename Signature<which>::Result*>(storage);
  }
  // The arguments belong to the hook, so the pipeline may replace one for the provider's benefit.
  template <Op which>
  typename Signature<which>::Arguments& mutable_args() {
    return const_cast<typename Signature<which>::Arguments&>(args<which>());
  }
};

template <Op op, std::size_t index = 0>
auto argument(const Call& call) {
  return std::get<index>(call.args<op>());
}

// Sends the call through the installed pipeline. False if there is none, or it is not to see this call.
bool intercept(Invocation& call);
// The installed pipeline's provider, or else the real one.
const Provider& current_provider();

// Makes the inline functions that jump through this object's table come to intercept() first. Doing it
// twice is harmless.
void hook_tables(ibv_context* context);
void hook_tables(ibv_cq_ex* cq);
void hook_tables(ibv_qp_ex* qp);
// These go past the hooks.
bool post_unseen(ibv_qp* qp, ibv_send_wr* request);
int poll_unseen(ibv_cq* cq, int most, ibv_wc* into);
void abort_unseen(ibv_qp_ex* qp);

// In a forked child, whose copy of the pipeline has lost its threads and may be locked for ever.
void forget_pipeline_after_fork();

}  // namespace verbstorm::interpose

// Called before each exported function, where it is defined. The preload library starts its pipeline here.
[[gnu::weak, gnu::visibility("hidden")]] void verbstorm_before_any_call();
