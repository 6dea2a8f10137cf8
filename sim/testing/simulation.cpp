#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <future>
#include <set>

#include <verbstorm/testing.hpp>

#include "sim/core/thread_environment.hpp"
#include "sim/fabric/fabric.hpp"
#include "sim/interpose/pipeline.hpp"
#include "sim/report/story.hpp"
#include "sim/testing/addrinfo.hpp"

namespace verbstorm {
namespace {

constexpr std::size_t data_lines_in_a_row = 256;

PathEnd end_of(Simulation::Side side, int path) {
  return {path, side == Simulation::Side::client ? Side::client : Side::server};
}

// Linked in the wrong order, the program would test the real libraries and never know.
void require_interposition() {
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&end_of), &own);
  for (const char* symbol : {"ibv_open_device", "rdma_create_id"}) {
    Dl_info used{};
    if (::dladdr(::dlsym(RTLD_DEFAULT, symbol), &used) != 0 && used.dli_fbase != own.dli_fbase) {
      throw RigBroke(
          fmt::format("{} comes from {}: link libverbstorm-testing ahead of it", symbol, used.dli_fname));
    }
  }
}

}  // namespace

struct Simulation::State {
  explicit State(const Options& options)
      : environment(options.seed),
        fabric(environment, profile_named(options.profile), {options.paths, options.paths, options.ipv6}),
        pipeline(environment, recorder, Fabric::provider(),
                 {.checks = {.refusals = Severity::warning}, .data_lines = data_lines_in_a_row}) {
    journal.result.scenario = "test";
    journal.result.backend = "sim";
    journal.result.device = "sim-" + options.profile;
    journal.result.seed = options.seed;
    watchdog = std::thread([this, limit = options.time_limit, ended = ending.get_future()] {
      if (ended.wait_for(limit) == std::future_status::ready) return;
      const std::lock_guard guard(environment);
      end_with_hang(fmt::format("the test is still running after {} ms", limit.count()));
    });
  }

  ~State() {
    ending.set_value();
    watchdog.join();
    const std::lock_guard guard(environment);
    if (!environment.describe_waits().empty()) end_with_hang("the test ended with a thread inside rdma-core");
  }

  // A thread that is stuck cannot be unwound, so the process has to go. Needs the lock.
  [[noreturn]] void end_with_hang(std::string message) {
    Finding hang{.kind = "hang", .message = std::move(message), .details = pipeline.checker().explain_hang()};
    for (std::string& wait : environment.describe_waits()) hang.details.push_back(std::move(wait));
    recorder.report(std::move(hang));
    std::fflush(stdout);
    std::fputs(tell(journal.result).c_str(), stderr);
    std::_Exit(static_cast<int>(ExitStatus::finding));
  }

  static std::string tell(RunResult result) {
    apply_revisions(result.findings);
    result.verdict = Verdict::fail;
    return report::story(result);
  }

  ThreadEnvironment environment;
  MemoryJournal journal;
  Recorder recorder{environment, journal, true};
  Fabric fabric;
  interpose::Pipeline pipeline;
  SimulatedAddrinfo addrinfo;
  std::set<std::string> expected;
  bool finished = false;
  std::promise<void> ending;
  std::thread watchdog;
};

Simulation::Simulation() : Simulation(Options{}) {}

Simulation::Simulation(const Options& options) {
  require_interposition();
  state_ = std::make_unique<State>(options);
}

Simulation::~Simulation() = default;

std::string Simulation::address(Side side, int path) {
  return state_->fabric.network().address(end_of(side, path));
}

void Simulation::inject(const std::string& fault) {
  const faults::Fault parsed = faults::parse_fault(std::string_view(fault));
  if (!parsed.process.empty())
    throw BadInput("a test is one process, so its faults cannot name one: " + fault);
  state_->pipeline.arm(parsed);
}

void Simulation::act_as(Side side, int path) {
  state_->environment.set_label({end_of(side, path).side, path});
}

void Simulation::set_link(Side side, bool up, int path) {
  state_->fabric.network().set_link(end_of(side, path), up);
}

void Simulation::set_loss(Side side, int percent, int path) {
  if (percent < 0 || percent > 100)
    throw BadInput(fmt::format("a loss of {}% is not from 0 to 100", percent));
  state_->fabric.network().set_loss(end_of(side, path), percent);
}

void Simulation::remove_device(Side side, Removal how, int path) {
  state_->fabric.network().remove_device(
      end_of(side, path), how == Removal::soft ? Network::Removal::soft : Network::Removal::hardware);
}

void Simulation::add_device(Side side, int path) {
  state_->fabric.network().add_device(end_of(side, path));
}

void Simulation::expect_finding(const std::string& kind) {
  const std::lock_guard guard(state_->environment);
  state_->expected.insert(kind);
}

std::string Simulation::finish() {
  const std::vector<faults::Fault> unfired = state_->pipeline.unfired();
  const std::lock_guard guard(state_->environment);
  if (std::exchange(state_->finished, true)) return {};
  state_->pipeline.checker().finish();

  RunResult result = state_->journal.result;
  apply_revisions(result.findings);
  std::string failure;
  for (const std::string& kind : state_->expected) {
    if (std::erase_if(result.findings, [&](const Finding& finding) { return finding.kind == kind; }) == 0) {
      failure += fmt::format("there was no finding of the kind {}\n", kind);
    }
  }
  for (const faults::Fault& fault : unfired) failure += faults::describe_unfired(fault) + '\n';
  if (result.trace.empty()) failure += "no rdma-core call reached the simulator\n";
  const auto is_error = [](const Finding& finding) { return finding.severity == Severity::error; };
  return std::ranges::any_of(result.findings, is_error) ? State::tell(std::move(result)) + failure : failure;
}

}  // namespace verbstorm
