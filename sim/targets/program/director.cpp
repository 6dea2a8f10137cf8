#include "sim/targets/program/director.hpp"

#include <fmt/core.h>

#include "sim/core/file_frames.hpp"
#include "sim/host/system.hpp"
#include "sim/process/kernel/calls.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;

// A server may listen in several places.
constexpr Duration time_to_settle = 50ms;

std::vector<Frame> frames_of(process::Thread& thread) {
  return symbolise_from_maps(fmt::format("/proc/{}/maps", thread.real_id), thread.stack());
}

}  // namespace

Director::Director(const Launch& launch, const RunFolder& folder, process::Simulation& simulation)
    : launch_(launch),
      folder_(folder),
      simulation_(simulation),
      environment_(environment_for(launch, folder.path())) {}

process::Process* Director::start(const std::vector<std::string>& command) {
  process::Process* started = simulation_.start(command, environment_);
  if (started == nullptr) folder_.board().exec_error = errno;
  last_progress_ = undisturbed_time();
  return started;
}

void Director::direct() {
  if (!launch_.server.empty() && !await_server()) return;
  program_ = start(program_command(launch_));
  if (program_ == nullptr) return;
  const Patience& patience = launch_.patience;
  gave_up_ = !await([&] { return program_->dead; },
                    [&] {
                      if (peer_has_gone()) return std::min(patience.peer_gone, patience.quiet);
                      const bool disconnecting = any_running(&ProcessRecord::awaits_disconnect);
                      return disconnecting ? std::max(patience.quiet, longest_disconnect) : patience.quiet;
                    });
  if (gave_up_) return;
  ending_.wait_status = program_->wait_status;
  await_the_rest();
  if (server_ == nullptr) return;
  ending_.server_status = server_->wait_status;
  for (process::Process& left : simulation_.processes) {
    if (!left.dead) record_signal(folder_.path().c_str(), {1, left.id, SIGTERM});
    send_signal(simulation_, left, {.si_signo = SIGTERM});
  }
  await_the_rest();
}

bool Director::await_server() {
  ending_.never_listened = true;
  server_ = start(server_command(launch_));
  if (server_ == nullptr) return false;
  const auto none_left = [&] { return std::ranges::all_of(simulation_.processes, &process::Process::dead); };
  gave_up_ = !await([&] { return simulation_.somebody_listens || none_left(); },
                    [&] { return launch_.patience.quiet; });
  const Time settled = undisturbed_time() + time_to_settle;
  if (!gave_up_) await(none_left, [&] { return settled - last_progress_; });
  ending_.server_status = server_->wait_status;
  ending_.never_listened = !simulation_.somebody_listens;
  return !ending_.never_listened && !none_left();
}

void Director::await_the_rest() {
  const Duration patience = launch_.patience.left_behind;
  const Time latest = (last_progress_ = undisturbed_time()) + 5 * patience;
  await([&] { return std::ranges::all_of(simulation_.processes, &process::Process::dead); },
        [&] { return std::min(patience, latest - last_progress_); });
}

// False if there has been no progress for as long as `patience` says, or too much of it.
bool Director::await(const std::function<bool()>& done, const std::function<Duration()>& patience) {
  while (!done()) {
    notice_progress();
    const Duration limit = patience();
    const Duration left = limit - (undisturbed_time() - last_progress_);
    if (left <= 0ns || is_endless()) return false;
    // Its own timer is one that a thread may be paused until. While time is not counted, it must not creep.
    const Duration nap = simulation_.environment.delaying() ? std::max<Duration>(left, 1s) : left;
    simulation_.scheduler().wait(&simulation_.onlookers, limit == never ? never : simulation_.now() + nap,
                                 {"the end"});
  }
  return true;
}

void Director::notice_progress() {
  std::uint64_t progress = 0;
  for (const ProcessRecord& slot : folder_.slots()) progress += 1 + slot.progress + (slot.exiting ? 1 : 0);
  const Time now = undisturbed_time();
  for (const ProcessRecord& slot : folder_.slots()) {
    if (slot.delaying && is_running(slot)) last_progress_ = now;
  }
  if (std::exchange(progress_, progress) != progress) {
    ending_.longest_quiet = std::max(ending_.longest_quiet, now - last_progress_);
    last_progress_ = now;
  }
  if (simulation_.requests == launch_.patience.requests)
    simulation_.scheduler().wake_all(simulation_.onlookers);
}

void Director::notice_pause(Duration length, bool with_place) {
  ending_.disturbed |= length > sched::PauseLimits{}.longest_short;
  const auto thread =
      std::ranges::find(simulation_.threads, simulation_.environment.task(), &process::Thread::task);
  if (!with_place || thread == simulation_.threads.end() || thread->gone) return;
  // A process that has yet to call rdma-core has never unwound a stack, and the first time makes a system
  // call.
  const bool known = std::ranges::any_of(
      folder_.slots(), [&](const ProcessRecord& slot) { return slot.pid == thread->process.id; });
  const std::vector<Frame> frames = known ? frames_of(*thread) : std::vector<Frame>{};
  const Frame* place = culprit(frames);
  ending_.pauses.push_back(
      {thread->process.id, thread->id, simulation_.now(), length, place != nullptr ? location(*place) : ""});
}

Time Director::undisturbed_time() const {
  return simulation_.now() - simulation_.environment.injected_delay();
}

bool Director::is_running(const ProcessRecord& slot) const {
  const process::Process* found = simulation_.find_process(slot.pid);
  return found != nullptr && !found->dead;
}

// Nothing that a peer does could help it.
bool Director::is_stuck(const ProcessRecord& slot) const {
  return (slot.stalled && slot.destroying_since() != never) ||
         std::ranges::all_of(simulation_.find_process(slot.pid)->threads, &process::Thread::awaits_sibling);
}

bool Director::any_running(const std::function<bool(const ProcessRecord&)>& wanted) const {
  return std::ranges::any_of(folder_.slots(),
                             [&](const ProcessRecord& slot) { return is_running(slot) && wanted(slot); });
}

bool Director::is_disturbed() const {
  const auto delayed = [](const ProcessRecord& slot) { return slot.delayed.load(); };
  return ending_.disturbed || simulation_.timed_out_in_a_pause ||
         (launch_.delays_excused && std::ranges::any_of(folder_.slots(), delayed));
}

// A process that had a reason to give up has done so.
bool Director::peer_has_gone() const {
  const auto harmed = [](const ProcessRecord& slot) { return slot.harmed.load(); };
  if (std::ranges::any_of(folder_.slots(), harmed)) return !any_running(harmed);
  return is_disturbed() &&
         !std::ranges::all_of(folder_.slots(), [&](const ProcessRecord& slot) { return is_running(slot); });
}

bool Director::is_endless() const {
  return simulation_.requests >= launch_.patience.requests || undisturbed_time() > launch_.patience.total;
}

Ending Director::conclude(sched::StopReason reason) {
  using How = Ending::How;
  const bool stuck = any_running(
      [&](const ProcessRecord& slot) { return is_stuck(slot) && slot.destroying_since() != never; });
  if (gave_up_ || reason != sched::StopReason::finished) {
    const bool deadlocked = any_running([&](const ProcessRecord& slot) { return is_stuck(slot); });
    ending_.how = is_endless() ? How::endless : peer_has_gone() && !deadlocked ? How::peer_gone : How::hung;
  } else if (stuck) {
    ending_.how = How::hung;
  }
  record_signal(folder_.path().c_str(), end_of_run);
  ending_.disturbed = is_disturbed();
  ending_.time = simulation_.now();
  ending_.digest = simulation_.digest;
  for (const ProcessRecord& slot : folder_.slots()) {
    if (!is_running(slot)) continue;
    ending_.remaining.push_back(slot.name());
    if (ending_.how != How::hung && ending_.how != How::endless) continue;
    Hung& hung = ending_.hung.emplace_back(Hung{&slot, is_stuck(slot)});
    process::Process& process = *simulation_.find_process(slot.pid);
    for (process::Thread* thread : std::vector(process.threads)) {
      const std::string name = host::read_setting(fmt::format("/proc/{0}/task/{0}/comm", thread->real_id));
      hung.threads.push_back({thread->id, name != program_name(process) ? name : "", frames_of(*thread)});
    }
  }
  return ending_;
}

}  // namespace verbstorm::exec
