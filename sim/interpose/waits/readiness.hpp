#pragma once

#include <cerrno>
#include <unordered_map>
#include <variant>
#include <vector>

#include "sim/faults/catalogue.hpp"
#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {

// Lets events that the pipeline adds or releases wake a program that waits on the provider's descriptor.
//
// A simulated descriptor is one of the environment's signals, which the pipeline can hold ready itself. A
// real one cannot be replaced, since librdmacm writes its commands to it. It gets a companion signal, which
// poll, select and epoll then watch along with it (descriptors.cpp).
class Readiness {
 public:
  using Owner = std::variant<std::monostate, rdma_event_channel*, ibv_comp_channel*, ibv_context*>;

  Readiness(Bench& bench, bool may_add_events) : bench_(bench), may_add_events_(may_add_events) {}
  ~Readiness();

  // Before the program makes its first descriptor.
  void expect_added_events() { may_add_events_ = true; }
  [[nodiscard]] bool expects_added_events() const { return may_add_events_; }

  void opened(int descriptor, Owner owner);
  void closing(int descriptor);
  [[nodiscard]] Owner owner_of(int descriptor) const;
  void set_ready(int descriptor, bool ready);
  // Whether the provider has an event or an error there.
  [[nodiscard]] bool provider_has(int descriptor) const;
  // Of a get that is about to be made, but for whether it is idle.
  [[nodiscard]] faults::Traits traits_of_get(int descriptor) const;

  enum class Source : std::uint8_t { pipeline, provider, interrupted };
  // Waits, as a get on this descriptor would, and says who is to answer that get. If that is the provider,
  // the caller takes its Turn before it gives up the lock.
  template <typename HasOwn>
  Source await(int descriptor, WaitReason reason, HasOwn has_own_event) {
    while (true) {
      await_turn(descriptor);
      if (has_own_event()) return Source::pipeline;
      if (!may_add_events_) return Source::provider;
      if (const Source source = sleep(descriptor, reason); source != Source::pipeline) return source;
    }
  }

  // The sole right to fetch from the provider's descriptor. It keeps events in order, and keeps a reader from
  // falling asleep in the provider because somebody else took the event that it came for.
  class Turn {
   public:
    Turn(Readiness& readiness, int descriptor);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Readiness& readiness_;
    int descriptor_;
  };

  // For has_event(). Until `has_own_event`, has `take` move the provider's events into the pipeline, where a
  // fault may keep them. `take` cannot block, and returns 0 or the errno of its get.
  template <typename HasOwn, typename Take>
  bool look_ahead(int descriptor, HasOwn has_own_event, Take take) {
    while (!has_own_event()) {
      if (!provider_has(descriptor)) return false;
      // With a second reader, no program can count on what it was woken for still being there.
      if (is_being_read(descriptor)) return true;
      const Turn turn(*this, descriptor);
      const int flags = bench_.real ? make_nonblocking(descriptor) : -1;
      const int error = take();
      if (flags >= 0) restore_flags(descriptor, flags);
      if (error != 0) return error != EAGAIN || has_own_event();
    }
    return true;
  }

 private:
  [[nodiscard]] bool is_being_read(int descriptor) const;
  void await_turn(int descriptor);
  Source sleep(int descriptor, WaitReason reason);
  static int make_nonblocking(int descriptor);
  static void restore_flags(int descriptor, int flags);

  Bench& bench_;
  bool may_add_events_;
  std::unordered_map<int, Owner> owners_;
  std::vector<int> turns_;
  WaitQueue next_in_turn_;
};

}  // namespace verbstorm::interpose
