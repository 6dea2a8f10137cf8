#pragma once

#include <cassert>
#include <tuple>

#include "sim/core/ops.hpp"

namespace verbstorm {

template <typename Function>
struct SignatureOf;
template <typename Returned, typename... Parameters>
struct SignatureOf<Returned(Parameters...)> {
  using Result = Returned;
  using Arguments = std::tuple<Parameters...>;
};

template <Op op>
struct Signature;
#define VERBSTORM_SIGNATURE(function) \
  template <>                         \
  struct Signature<Op::function> : SignatureOf<decltype(::function)> {};
VERBSTORM_OPS(VERBSTORM_SIGNATURE)
#undef VERBSTORM_SIGNATURE

// One call into rdma-core on its way through the pipeline, with the arguments of its manual page:
//   const auto& [qp, wr, bad_wr] = call.args<Op::ibv_post_send>();
struct Call {
  Op op{};
  const void* arguments = nullptr;  // A Signature<op>::Arguments.
  const void* site = nullptr;       // The return address in the caller.
  // It serves another call: the real librdmacm made it, or the pipeline did for a synchronous id.
  bool nested = false;

  // Set once the call has returned.
  const void* returned = nullptr;  // A Signature<op>::Result, unless that is void.
  int error = 0;                   // A positive errno if it failed, whatever the function's convention.
  bool injected = false;           // The failure is a fault's, not the provider's.

  template <Op which>
  [[nodiscard]] const typename Signature<which>::Arguments& args() const {
    assert(op == which);
    return *static_cast<const typename Signature<which>::Arguments*>(arguments);
  }
  template <Op which>
  [[nodiscard]] typename Signature<which>::Result result() const {
    assert(op == which);
    return *static_cast<const typename Signature<which>::Result*>(returned);
  }
};

}  // namespace verbstorm
