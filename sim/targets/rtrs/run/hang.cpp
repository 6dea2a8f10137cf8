#include "sim/targets/rtrs/run/hang.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/interpose/pipeline.hpp"

namespace verbstorm::scenario {
namespace {

using sched::Sleeper;

// Follows "waits for" from one task, to the end of the chain or once round a cycle.
struct Chain {
  std::vector<const Sleeper*> links;
  bool closed = false;
};

Chain follow(const Sleeper& first, const std::vector<Sleeper>& sleepers) {
  Chain chain{{&first}};
  for (;;) {
    const auto next = std::ranges::find(sleepers, chain.links.back()->holder, &Sleeper::task);
    if (next == sleepers.end()) return chain;
    chain.closed = std::ranges::find(chain.links, &*next) != chain.links.end();
    if (chain.closed) return chain;
    chain.links.push_back(&*next);
  }
}

// Heartbeats keep time moving, so a cycle of locks shows as a missed deadline too.
Chain telling_chain(const std::vector<Sleeper>& sleepers) {
  for (const Sleeper& sleeper : sleepers) {
    if (Chain chain = follow(sleeper, sleepers); chain.closed) return chain;
  }
  return follow(sleepers.front(), sleepers);
}

}  // namespace

std::optional<Finding> explain_ending(sched::StopReason ending, sched::FiberEnvironment& environment,
                                      Stage& stage) {
  const sched::tsan::Unobserved unobserved;
  const std::vector<Sleeper> sleepers = environment.scheduler().sleepers();
  if (sleepers.empty()) return std::nullopt;
  const Chain chain = telling_chain(sleepers);
  const Sleeper& last = *chain.links.back();

  Finding finding;
  if (ending == sched::StopReason::finished) {
    finding = {"thread-leak", fmt::format("\"{}\" still runs after everything was closed",
                                          environment.task_name(sleepers.front().task))};
  } else if (ending == sched::StopReason::spinning) {
    finding = {"hang", "tasks keep running, but none of them ever waits"};
  } else if (ending == sched::StopReason::deadlock || chain.closed) {
    finding = {"deadlock", environment.describe(last)};
  } else {
    finding = {"hang", "the scenario does not finish: " + environment.describe(last)};
  }
  if (!stage.recorder.tracing()) return finding;

  for (const Sleeper& sleeper : sleepers) {
    const std::vector<Frame> frames = symbolise(sleeper.stack);
    const Frame* place = culprit(frames);
    finding.details.push_back(environment.describe(sleeper) +
                              (place != nullptr ? " at " + location(*place) : ""));
    if (std::ranges::find(chain.links, &sleeper) == chain.links.end()) continue;
    finding.stacks.insert(&sleeper == &last ? finding.stacks.begin() : finding.stacks.end(),
                          {fmt::format("\"{}\" waits at", environment.task_name(sleeper.task)), frames});
    if (sleeper.reason.object) finding.objects.push_back(sleeper.reason.object);
  }
  const std::vector<std::string> unacknowledged = stage.pipeline.checker().explain_hang();
  finding.details.insert(finding.details.begin(), unacknowledged.begin(), unacknowledged.end());
  return finding;
}

Finding explain_lost_wakeup(TaskId task, sched::FiberEnvironment& environment, Stage& stage) {
  const std::vector<Sleeper> sleepers = environment.scheduler().sleepers();
  const Sleeper& sleeper = *std::ranges::find(sleepers, task, &Sleeper::task);
  const std::string who = environment.task_name(task);
  Finding finding{"lost-wakeup",
                  fmt::format("what \"{}\" waits for has come about, and nothing woke it", who)};
  if (stage.recorder.tracing())
    finding.stacks = {{fmt::format("\"{}\" waits at", who), symbolise(sleeper.stack)}};
  return finding;
}

}  // namespace verbstorm::scenario
