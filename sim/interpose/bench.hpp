#pragma once

#include <mutex>
#include <utility>

#include "sim/interpose/invocation.hpp"
#include "sim/interpose/pipeline.hpp"

namespace verbstorm::interpose {

// Lets go of the environment's lock for its scope.
class Unlocked {
 public:
  explicit Unlocked(Environment& environment) : environment_(environment) { environment_.unlock(); }
  ~Unlocked() { environment_.lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  Environment& environment_;
};

// The real libraries call their own symbols, and each other's. This says where a thread stands.
enum class Depth : std::uint8_t {
  program,
  inside_librdmacm,
  inside_libibverbs,
  sparing_qp,  // Inside librdmacm for a fault, which must not change the QP as the library would.
};

// Every call reads it, and the default model would cost a preloaded library a function call each time.
[[gnu::tls_model("initial-exec")]] inline thread_local Depth thread_depth = Depth::program;

// Marks the thread as being inside a real library. A simulated provider never calls back, and its tasks
// share a thread, so it is left alone.
class Inside {
 public:
  Inside(bool real, Depth depth) : real_(real) {
    if (real_) outer_ = std::exchange(thread_depth, depth);
  }
  ~Inside() {
    if (real_) thread_depth = outer_;
  }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;

 private:
  bool real_;
  Depth outer_ = Depth::program;
};

bool is_real(const Provider& provider);
// Which of the real libraries a call comes from, if it was entered by a function that has no hook.
Depth depth_of_site(const void* site);

inline bool is_iwarp(const ibv_context* context) {
  return context != nullptr && context->device->transport_type == IBV_TRANSPORT_IWARP;
}

// What every part of the pipeline works with. All the parts are called with the environment's lock held,
// and those that call the provider or wait give it up meanwhile.
struct Bench {
  Environment& environment;
  Recorder& recorder;
  const Provider& provider;
  checks::Checker& checker;
  const bool real;
  Watcher* watcher = nullptr;

  // Runs `action`, which calls the provider, without the lock.
  template <typename Action>
  void in_provider(Depth depth, Action action) const {
    const Unlocked unlocked(environment);
    const Inside inside(real, depth);
    action();
  }
  // Makes the program's call as it stands.
  void forward(Invocation& call) const {
    in_provider(is_cm(call.op) ? Depth::inside_librdmacm : Depth::inside_libibverbs,
                [&] { call.provide(call); });
  }
};

}  // namespace verbstorm::interpose
