#pragma once

#include <cstdlib>

#include "sim/core/recorder.hpp"
#include "sim/scenario/run/run.hpp"

// Wires a scenario to a backend and plays it in this process.
namespace verbstorm::run {

// A journal that must not return from an error: the tasks of a run cannot be unwound.
class Witness : public Journal {
 public:
  virtual void on_device(const std::string& /*name*/) {}
  virtual void on_choice(const sched::Choice& /*choice*/) {}
  // Must not return either. An exception would not do: a scheduling point may lie inside a destructor.
  virtual void on_divergence(const std::string& /*reason*/) { std::abort(); }
  virtual void on_visit(const faults::Visit& /*visit*/) {}

  Recorder* recorder = nullptr;  // Set while a run is under way.
};

struct Summary {
  std::uint64_t trace_hash = 0;
  std::size_t peak_heap_blocks = 0;
};

// These throw Failure for what is not the stack's fault.
Summary execute(const scenario::Scenario& scenario, const Options& options, Witness& witness, bool tracing);

// How long a run may take by the wall clock before its process is taken to be stuck.
Duration wall_clock_limit(const scenario::Scenario& scenario, const Options& options);

}  // namespace verbstorm::run
