#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <memory>
#include <vector>

#include "sim/checks/checker.hpp"
#include "sim/core/ops.hpp"
#include "sim/core/recorder.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/faults/fault.hpp"

// Supplies rdma-core's functions, and passes each call through the faults and the checks to a provider. With
// no fault armed, the program sees what it would see alone. With one, its descriptors, events and completions
// still agree with one another.
namespace verbstorm::interpose {

// libibverbs and librdmacm themselves. They need an environment of real threads.
const Provider& real_provider();

struct Options {
  checks::Options checks;
  // How many visits to each point reached() keeps, for each label.
  std::uint32_t visits_per_point = 0;
  // How many posts and completions are recorded in a row. Any other line starts the count again.
  std::size_t data_lines = std::numeric_limits<std::size_t>::max();
  // A promise that nothing will be armed once the program has begun, so that blocking calls can sleep in
  // the provider when no fault could add an event.
  bool armed_at_start = false;
  // The visits have no labels, and include those that Visit::raise describes.
  bool surveys_program = false;
  const std::atomic<Time>* first_harm = nullptr;  // See Triggers::share_harm().
};

// Told what the program really did and saw, with the environment's lock held. The label is that of the
// object concerned. Calls that librdmacm makes to itself are left out.
class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void calling(Op /*op*/, Label /*label*/) {}
  virtual void returned(Op /*op*/, Label /*label*/, int /*error*/) {}
  // A CM event or a completion, as the program got it. `ok` says that its status is 0.
  virtual void delivered(faults::Point /*point*/, Label /*label*/, bool /*ok*/) {}
  // The checks have seen this call begin, or return. Nested calls are not left out of these.
  virtual void checked(const Call& /*call*/) {}
  // Each one that Pipeline::reached() will list.
  virtual void visited(const faults::Visit& /*visit*/) {}
  // And each one that it will not.
  virtual void visited_again(const faults::Visit& /*visit*/) {}
  // How many CM events the pipeline has ready for the program.
  virtual void events_ready(std::size_t /*count*/) {}
  // How many of its disconnects the provider has yet to follow with DISCONNECTED.
  virtual void disconnects_pending(std::size_t /*count*/) {}
  virtual void uses_device(const ibv_device& /*device*/) {}
  virtual void fired(const faults::Fault& /*fault*/, Label /*label*/) {}
  // An outage or a crash has fired, which only the watcher can bring about. `fault` counts in order of
  // arming.
  virtual void bring_about(std::size_t /*fault*/, const faults::Action& /*action*/, Label /*label*/) {}
};

// Whether a get on this channel or context would find something, once the faults have had their say about
// what the provider has queued. Whoever tells a program that such a descriptor is readable asks this first,
// without the environment's lock.
bool has_event(int descriptor);

class Engine;

// While it lives, every rdma-core call in the process passes through faults and checks to the provider.
// Without one, calls go straight to the real libraries. There is one at a time, and no task may be inside
// a call when it is destroyed. Programs get the symbols from CMake's verbstorm_link_pipeline().
//
// Its functions are called without the environment's lock.
class Pipeline {
 public:
  Pipeline(Environment& environment, Recorder& recorder, const Provider& provider, Options options = {});
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // The fault must be valid. Its `process` is not looked at.
  void arm(const faults::Fault& fault);
  // No fault fires any more, and every thread, event and completion that is being held goes on.
  void disarm_all();
  // Of all the faults ever armed.
  std::vector<faults::Fault> unfired();
  std::size_t times_fired();

  // The `alloc` point: 0, or the errno with which this allocation is to fail.
  int alloc();

  // In order. See Options::visits_per_point, and faults::sweep_faults().
  std::vector<faults::Visit> reached();

  void watch(Watcher* watcher);  // Null stops it.

  // Using it needs the environment's lock.
  checks::Checker& checker();

 private:
  std::unique_ptr<Engine> engine_;
};

}  // namespace verbstorm::interpose
