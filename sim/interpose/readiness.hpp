#pragma once

#include <vector>

#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {

// Lets events that the pipeline adds or releases wake a program that waits on the provider's descriptor.
//
// A simulated descriptor is one of the environment's signals, which the pipeline can hold ready itself. A
// real one cannot be replaced, since librdmacm writes its commands to it. It gets a companion signal, which
// poll, select and epoll then watch along with it (descriptors.cpp).
class Readiness {
 public:
  Readiness(Bench& bench, bool may_add_events) : bench_(bench), may_add_events_(may_add_events) {}
  ~Readiness();

  // Before the program makes its first descriptor.
  void expect_added_events() { may_add_events_ = true; }

  void opened(int descriptor);
  void closing(int descriptor);
  void set_ready(int descriptor, bool ready);

  enum class Source : std::uint8_t { pipeline, provider, interrupted };
  // Waits, as a get on this descriptor would, and says who is to answer that get.
  template <typename HasOwn>
  Source await(int descriptor, WaitReason reason, HasOwn has_own_event) {
    while (!has_own_event()) {
      if (!may_add_events_) return Source::provider;
      if (const Source source = sleep(descriptor, reason); source != Source::pipeline) return source;
    }
    return Source::pipeline;
  }

 private:
  Source sleep(int descriptor, WaitReason reason);

  Bench& bench_;
  bool may_add_events_;
  std::vector<int> accompanied_;
};

}  // namespace verbstorm::interpose
