#include "sim/targets/rtrs/run/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "sim/core/file_journal.hpp"
#include "sim/core/shared_array.hpp"
#include "sim/host/system.hpp"
#include "sim/run/crash.hpp"
#include "sim/run/worker.hpp"
#include "sim/targets/kernel/onlooker.hpp"
#include "sim/targets/rtrs/kernel_limits.hpp"
#include "sim/targets/rtrs/run/execute.hpp"

namespace verbstorm::scenario {
namespace {

using namespace run;

// What a worker tells its supervisor without the journal.
struct Signs {
  std::atomic<int> journal_error;
  std::atomic<bool> delaying;
  std::atomic<kernel::Onlooker::Moment> start;  // Of the run's own time, on real devices.
};

class Reporter final : public Observer {
 public:
  Reporter(int descriptor, Signs& signs) : file_(descriptor, signs.journal_error), signs_(signs) {
    delaying = &signs.delaying;
  }

  void add(const TraceLine& line) override { file_.add(line); }
  void add(const Finding& finding) override {
    file_.add(finding);
    if (finding.severity == Severity::error) end({.trace_hash = recorder->hash()});
  }
  void fault_fired(std::size_t fault) override { file_.fault_fired(fault); }
  void on_device(const std::string& name) override {
    file_.add_fact("device", name);
    signs_.start = std::chrono::steady_clock::now();
  }
  void on_choice(const sched::Choice& choice) override { file_.add_fact("choice", bytes_of(choice)); }
  void on_divergence(const std::string& reason) override {
    file_.add_fact("error", reason);
    end({});
  }
  void on_visit(const faults::Visit& visit) override { file_.add_fact("visit", bytes_of(visit)); }

  void run(const Scenario& scenario, const Options& options) {
    report_crashes_to(*this);
    try {
      end(execute(scenario, options, *this, true));
    } catch (const Failure& failure) {
      file_.add_fact(failure.status() == ExitStatus::cannot_run ? "skip" : "error", failure.what());
      end({});
    }
  }

 private:
  [[noreturn]] void end(const Summary& summary) {
    file_.add_fact("end", bytes_of(summary));
    ::_exit(0);
  }

  FileJournal file_;
  Signs& signs_;
};

class Trap final : public Observer {
  void add(const TraceLine& /*line*/) override {}
  void add(const Finding& finding) override {
    fmt::print(stderr, "verbstorm: {}: {}\n", finding.kind, finding.message);
    if (finding.severity != Severity::error) return;
    ::raise(SIGTRAP);
    ::_exit(static_cast<int>(ExitStatus::finding));
  }
  void fault_fired(std::size_t /*fault*/) override {}
  void on_divergence(const std::string& reason) override {
    fmt::print(stderr, "verbstorm: {}\n", reason);
    ::_exit(static_cast<int>(ExitStatus::rig_broke));
  }
};

// Returns whether the worker got as far as saying that it had ended.
bool read_outcome(JournalContents contents, Outcome& outcome) {
  RunResult& result = outcome.result;
  result.trace = std::move(contents.trace);
  result.findings = std::move(contents.findings);
  result.faults_fired = contents.faults_fired.size();
  for (const std::size_t fault : contents.faults_fired) {
    if (fault < outcome.fired.size()) outcome.fired[fault] = true;
  }
  for (Finding& finding : result.findings) resolve_addresses(finding);
  bool ended = false;
  for (auto& [key, value] : contents.facts) {
    if (key == "choice") {
      outcome.choices.push_back(from_bytes<sched::Choice>(value));
    } else if (key == "visit") {
      outcome.processes.front().visits.push_back(from_bytes<faults::Visit>(value));
    } else if (key == "device") {
      result.device = std::move(value);
    } else if (key == "end") {
      const auto summary = from_bytes<Summary>(value);
      result.trace_hash = summary.trace_hash;
      outcome.peak_heap_blocks = summary.peak_heap_blocks;
      ended = true;
    } else {
      result.verdict = key == "skip" ? Verdict::skip : Verdict::error;
      result.reason = std::move(value);
    }
  }
  return ended;
}

void add_lines(std::vector<std::string>& lines, std::string_view text) {
  constexpr std::size_t most_lines = 120;
  for (std::size_t start = 0; start < text.size() && lines.size() < most_lines;) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    if (end > start) lines.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
}

bool ends_in_time(const Worker& worker, Duration limit, const Signs& signs) {
  constexpr Duration between_looks = std::chrono::milliseconds(100);
  for (Duration left = limit; left > Duration::zero();
       left -= signs.delaying ? Duration::zero() : between_looks) {
    if (worker.ends_within(between_looks)) return true;
  }
  return false;
}

void supervise(const Scenario& scenario, const Options& options, Outcome& outcome, Signs& signs,
               std::optional<kernel::Onlooker>& onlooker) {
  const MemoryFile journal;
  Worker worker([&] { Reporter(journal.descriptor(), signs).run(scenario, options); });
  if (onlooker && uses_kernel(scenario)) onlooker->watch_states({"/sys/class/rtrs-client/*/paths/*/state"});
  const bool ended = ends_in_time(worker, wall_clock_limit(scenario, options), signs);
  const int status = worker.reap();
  const std::string errors = worker.errors();

  RunResult& result = outcome.result;
  if (!read_outcome(read_journal(journal.contents()), outcome) && first_error(result) == nullptr) {
    if (const int error = signs.journal_error) {
      result.verdict = Verdict::error;
      result.reason = fmt::format("the run's journal could not be written: {}", std::strerror(error));
      return;
    }
    result.findings.push_back(
        at_the_end(result.trace, ended ? explain_death(status, errors) : explain_silence()));
  }
  // Among the worker's last words is the text of a failed assertion.
  if (first_error(result) != nullptr) add_lines(result.findings.back().details, errors);
}

}  // namespace

Outcome run_isolated(const Scenario& scenario, const Options& options) {
  Outcome outcome{
      {.scenario = scenario.name,
       .backend = std::string(name(options.backend)),
       .defect = options.defect,
       .seed = options.seed},
      {Process{}},
      std::vector<bool>(static_cast<std::size_t>(std::ranges::count_if(
          scenario.faults, [&](const faults::Fault& fault) { return !is_for_kernel(fault, scenario); })))};
  RunResult& result = outcome.result;
  if (std::optional<std::string> reason = why_skipped(scenario, options.backend, options.profile)) {
    result.verdict = Verdict::skip;
    result.reason = std::move(*reason);
    return outcome;
  }

  std::optional<kernel::Onlooker> onlooker;
  if (options.backend != Backend::sim) {
    onlooker.emplace(scenario.name, uses_kernel(scenario) ? kernel_modules() : std::vector<std::string>{});
    result.kernel = host::kernel_release();
  }
  const auto start = std::chrono::steady_clock::now();
  const SharedArray<Signs> signs(1);
  signs[0].start = start;
  try {
    supervise(scenario, options, outcome, signs[0], onlooker);
  } catch (const RigBroke& failure) {
    result.verdict = Verdict::error;
    result.reason = failure.what();
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (onlooker) onlooker->add_to(result, signs[0].start);
  if (first_error(result) != nullptr) result.verdict = Verdict::fail;
  return outcome;
}

void run_under_debugger(const Scenario& scenario, const Options& options) {
  Trap trap;
  execute(scenario, options, trap, true);
}

}  // namespace verbstorm::scenario
