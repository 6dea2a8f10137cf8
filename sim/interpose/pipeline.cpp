#include "sim/interpose/pipeline.hpp"

#include <atomic>
#include <cassert>
#include <cerrno>

#include "sim/interpose/engine.hpp"
#include "sim/interpose/waits/descriptors.hpp"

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
    const Depth depth = thread_depth != Depth::program ? thread_depth : depth_of_site(call.site);
    if (depth == Depth::sparing_qp && call.op == Op::ibv_modify_qp) {
      call.answer(call, 0);
      return true;
    }
    // The verbs objects that librdmacm makes are checked. Its calls to itself are passed over, since whether
    // they come here at all depends on how it was linked. What libibverbs does inside is its own affair.
    call.for_rsocket = depth == Depth::inside_librdmacm && thread_depth == Depth::program;
    call.nested = depth == Depth::inside_librdmacm && (!is_cm(call.op) || call.for_rsocket);
    if (depth != Depth::program && !call.nested) return false;
  }
  engine->run(call);
  return true;
}

bool has_event(int descriptor) {
  Engine* engine = installed.load(std::memory_order_acquire);
  if (engine == nullptr) return true;
  const std::lock_guard guard(engine->bench().environment);
  return engine->has_event(descriptor);
}

void forget_pipeline_after_fork() {
  installed = nullptr;
  forget_descriptors();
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
