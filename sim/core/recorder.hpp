#pragma once

#include <string_view>
#include <utility>

#include "sim/core/environment.hpp"
#include "sim/core/random.hpp"
#include "sim/core/result.hpp"

namespace verbstorm {

// Where a run's output goes as it happens, so that a crash loses none of it.
class Journal {
 public:
  virtual ~Journal() = default;
  virtual void add(const TraceLine& line) = 0;
  // May end the process: a scenario's worker stops at its first error.
  virtual void add(const Finding& finding) = 0;
  // `fault` counts the faults of a run in the order they were armed.
  virtual void fault_fired(std::size_t fault) = 0;
  // Something was reached, for a campaign's coverage report: ("transition", "client CONNECTED>CLOSING").
  virtual void reached(std::string_view /*category*/, std::string_view /*what*/) {}
};

// Keeps everything in a RunResult.
class MemoryJournal : public Journal {
 public:
  void add(const TraceLine& line) override { result.trace.push_back(line); }
  void add(const Finding& finding) override { result.findings.push_back(finding); }
  void fault_fired(std::size_t /*fault*/) override { ++result.faults_fired; }
  RunResult result;
};

// The run's trace and findings. Every call needs the environment's lock.
//
// A search runs with tracing off, when only the hash is kept: no text is built and no stack is captured.
// A failure is then run again with tracing on, so nothing else may depend on tracing().
class Recorder {
 public:
  Recorder(Environment& environment, Journal& journal, bool tracing)
      : environment_(environment), journal_(journal), tracing_(tracing) {}

  [[nodiscard]] bool tracing() const { return tracing_; }
  [[nodiscard]] std::uint64_t hash() const { return hash_; }
  Journal& journal() { return journal_; }

  // `digest` stands for the line in the hash, and must not depend on an address. `describe` returns a
  // TraceLine, and is called only when tracing.
  template <typename Describe>
  void record(std::uint64_t digest, Describe&& describe) {
    hash_ = mix(hash_, digest + environment_.task());
    if (tracing_) append(std::forward<Describe>(describe)());
  }

  void report(Finding finding);

 private:
  void append(TraceLine line);

  Environment& environment_;
  Journal& journal_;
  bool tracing_;
  std::uint64_t hash_ = 0;
  std::size_t lines_ = 0;
};

}  // namespace verbstorm
