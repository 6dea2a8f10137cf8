#include "sim/interpose/pipeline.hpp"

#include <atomic>
#include <cassert>
#include <cerrno>

#include "sim/interpose/descriptors.hpp"
#include "sim/interpose/engine.hpp"

namespace verbstorm::interpose {
namespace {

std::atomic<Engine*> installed{nullptr};

}  // namespace

const Provider& current_provider() {
  Engine* engine = installed.load(std::memory_order_acquire);
  return engine != nullptr ? engine->bench().provider : real_provider();
}

bool intercept(Invocation& call) {
  Engine* engine = installed.load(std::memory_order_acquire);
  if (engine == nullptr) return false;
  if (engine->bench().real) {
    // What librdmacm makes for the program is the program's. What libibverbs does inside is its own affair.
    if (thread_depth == Depth::inside_libibverbs) return false;
    if (thread_depth == Depth::disconnecting_unseen) {
      // For a synchronous id, rdma_disconnect goes on to wait for an event, which is the program's to fetch.
      if (call.op == Op::rdma_get_cm_event) call.answer(call, EAGAIN);
      return call.op == Op::rdma_get_cm_event;
    }
    call.nested = thread_depth == Depth::inside_librdmacm;
  }
  engine->run(call);
  return true;
}

void forget_pipeline_after_fork() {
  installed = nullptr;
  forget_companions();
}

Pipeline::Pipeline(Environment& environment, Recorder& recorder, const Provider& provider, Options options)
    : engine_(std::make_unique<Engine>(environment, recorder, provider, options)) {
  assert(environment.threaded() || !is_real(provider));
  [[maybe_unused]] const Engine* other = installed.exchange(engine_.get());
  assert(other == nullptr);
}

Pipeline::~Pipeline() {
  installed = nullptr;
  const std::lock_guard guard(engine_->bench().environment);
  engine_.reset();
}

void Pipeline::arm(const faults::Fault& fault) {
  const std::lock_guard guard(engine_->bench().environment);
  engine_->arm(fault);
}

void Pipeline::disarm_all() {
  const std::lock_guard guard(engine_->bench().environment);
  engine_->injector().disarm_all();
}

std::vector<faults::Fault> Pipeline::unfired() {
  const std::lock_guard guard(engine_->bench().environment);
  return engine_->injector().triggers().unfired();
}

std::size_t Pipeline::times_fired() {
  const std::lock_guard guard(engine_->bench().environment);
  return engine_->injector().times_fired();
}

int Pipeline::alloc() {
  const std::lock_guard guard(engine_->bench().environment);
  return engine_->alloc();
}

std::vector<faults::Visit> Pipeline::reached() {
  const std::lock_guard guard(engine_->bench().environment);
  return engine_->injector().triggers().visits();
}

void Pipeline::watch(Watcher* watcher) {
  const std::lock_guard guard(engine_->bench().environment);
  engine_->bench().watcher = watcher;
}

checks::Checker& Pipeline::checker() {
  return engine_->bench().checker;
}

}  // namespace verbstorm::interpose
