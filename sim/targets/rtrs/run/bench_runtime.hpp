#pragma once

#include <netinet/in.h>

#include <vector>

#include "rtrs/runtime/runtime.hpp"
#include "sim/targets/rtrs/play.hpp"
#include "sim/targets/rtrs/run/heap_watch.hpp"

namespace verbstorm::scenario {

// The part of the stack's runtime that is the same on every backend: allocations that can be failed,
// labels, and notes in the trace. It is the runtime in use while it lives.
class BenchRuntime : public rtrs::rt::Runtime {
 public:
  BenchRuntime(const BenchRuntime&) = delete;
  BenchRuntime& operator=(const BenchRuntime&) = delete;
  ~BenchRuntime() override;

  void* allocate(std::size_t size, std::size_t alignment) override;
  void release(void* memory) override;
  rtrs::rt::Label label() override;
  int path_number(const sockaddr& client, const sockaddr& server) override;
  void note(const rtrs::rt::Note& note) override;

 protected:
  // Whether the scenario denies it to the code at `caller`. `name` is a thread's.
  bool denies_thread(const char* name, const void* caller);
  bool denies_descriptor(const void* caller);
  [[nodiscard]] Stage& stage() const { return stage_; }
  BenchRuntime(Stage& stage, HeapWatch& heap, int paths, bool watches_atomics);
  // Puts it in the story that the calling task is taken off the CPU. Needs the environment's lock.
  void record_pause(Duration length);
  static Label to_bench(rtrs::rt::Label label) { return {static_cast<Side>(label.side), label.path}; }

 private:
  Stage& stage_;
  HeapWatch& heap_;
  std::vector<in6_addr> servers_;  // By path.
};

}  // namespace verbstorm::scenario
