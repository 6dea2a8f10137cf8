#include "sim/targets/program/director.hpp"

#include <fmt/core.h>
#include <poll.h>

#include "sim/core/file_frames.hpp"
#include "sim/host/system.hpp"
#include "sim/process/kernel/files.hpp"
#include "sim/process/rdma/verbs.hpp"
#include "sim/targets/program/outages.hpp"
#include "sim/targets/program/verdict/leftovers.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;

// A server may listen in several places.
constexpr Duration time_to_settle = 50ms;
// Longer than the kernel waits for a peer.
constexpr Duration time_to_clean_up = 100s;
// A program that has made no progress for longer than this is waiting, however busy it looks.
constexpr Duration longest_step = 2ms;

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
                      if (peer_has_gone() && !folder_.board().silent_harm)
                        return std::min(patience.peer_gone, patience.quiet);
                      const bool disconnecting = any_running(&ProcessRecord::awaits_disconnect);
                      return disconnecting ? std::max(patience.quiet, longest_disconnect) : patience.quiet;
                    });
  if (gave_up_) return;
  ending_.wait_status = program_->wait_status;
  await_the_rest();
  if (server_ == nullptr) return;
  watch_idle_server();
  ending_.server_status = server_->wait_status;
  for (process::Process& left : simulation_.processes) {
    if (!left.dead) ending_.stopped.push_back(left.id);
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
  const Time start = last_progress_ = undisturbed_time();
  await([&] { return std::ranges::all_of(simulation_.processes, &process::Process::dead); },
        [&] { return std::min(patience, after_holds(start) + 5 * patience - last_progress_); });
}

// A server that still holds what the clean run let go of gets the time for its own timeouts. They may free
// it, and they may use what has been freed.
void Director::watch_idle_server() {
  const bool troubled = folder_.board().first_harm.load() != Time{} || ending_.disturbed;
  if (!troubled || !any_running([&](const ProcessRecord& slot) {
        return has_unusual_objects(launch_, slot, folder_.journal_of(slot));
      }))
    return;
  const Time start = undisturbed_time();
  await([&] { return std::ranges::all_of(simulation_.processes, &process::Process::dead); },
        [&] { return after_holds(start) + time_to_clean_up - last_progress_; });
  ending_.server_was_idle =
      undisturbed_time() >= last_hold_ + time_to_clean_up && undisturbed_time() >= start + time_to_clean_up;
}

// False if there has been no progress for as long as `patience` says, or too much of it.
bool Director::await(const std::function<bool()>& done, const std::function<Duration()>& patience) {
  while (!done()) {
    notice_progress();
    const Duration limit = patience();
    const Duration left = limit - (undisturbed_time() - last_progress_);
    if (left <= 0ns || is_endless() || is_too_costly()) return false;
    // Its own timer is one that a thread may be paused until. While time is not counted, it must not creep.
    const Duration nap = simulation_.environment.delaying() ? std::max<Duration>(left, 1s) : left;
    simulation_.scheduler().wait(&simulation_.onlookers, limit == never ? never : simulation_.now() + nap,
                                 {"the end"});
  }
  return true;
}

void Director::notice_progress() {
  begin_outages(launch_, folder_, simulation_);
  std::uint64_t progress = 0;
  for (const ProcessRecord& slot : folder_.slots()) progress += 1 + slot.progress + (slot.exiting ? 1 : 0);
  const Time now = undisturbed_time();
  const bool holding = std::ranges::any_of(
      folder_.slots(), [&](const ProcessRecord& slot) { return slot.delaying && is_running(slot); });
  if (holding) last_hold_ = last_progress_ = now;
  if (std::exchange(simulation_.fault_holds, holding) && !holding) simulation_.note_activity();
  if (std::exchange(progress_, progress) != progress) {
    ending_.longest_quiet = std::max(ending_.longest_quiet, now - last_progress_);
    last_progress_ = now;
  }
  count_requests(holding || simulation_.environment.delaying() || now - last_progress_ > longest_step);
}

void Director::count_requests(bool waiting) {
  const bool was_over = is_endless() || is_too_costly();
  (waiting ? requests_to_wait_ : requests_to_work_) =
      simulation_.requests - (waiting ? requests_to_work_ : requests_to_wait_);
  if (!was_over && (is_endless() || is_too_costly())) simulation_.scheduler().wake_all(simulation_.onlookers);
}

process::Thread* Director::current_thread() const {
  const auto thread =
      std::ranges::find(simulation_.threads, simulation_.environment.task(), &process::Thread::task);
  return thread == simulation_.threads.end() || thread->gone ? nullptr : &*thread;
}

bool Director::has_used_rdma(const process::Process& process) const {
  return std::ranges::any_of(folder_.slots(),
                             [&](const ProcessRecord& slot) { return slot.pid == process.id; });
}

// What a program makes of a slow start has nothing to do with RDMA, and no story could show it.
bool Director::allows_pause(Duration length) const {
  const process::Thread* thread = current_thread();
  return length <= sched::PauseLimits{}.longest_short || thread == nullptr || has_used_rdma(thread->process);
}

void Director::notice_pause(Duration length, bool with_place) {
  ending_.disturbed |= length > sched::PauseLimits{}.longest_short;
  if (ending_.disturbed) ending_.first_long_pause = std::min(ending_.first_long_pause, simulation_.now());
  process::Thread* thread = current_thread();
  if (!with_place || thread == nullptr) return;
  // A process that has yet to call rdma-core has never unwound a stack, and the first time makes a system
  // call.
  const std::vector<Frame> frames =
      has_used_rdma(thread->process) ? frames_of(*thread) : std::vector<Frame>{};
  const Frame* place = culprit(frames);
  ending_.pauses.push_back(
      {thread->process.id, thread->id, simulation_.now(), length, place != nullptr ? location(*place) : ""});
}

// A wait that began at `start` begins again when a fault lets a thread go, though not for ever.
Time Director::after_holds(Time start) const {
  return std::clamp<Time>(last_hold_, start, start + 10min);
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
  if (slot.delaying) return false;
  if (slot.stalled && slot.destroying_since() != never) return true;
  // The fixture's devices are inside the process, so there a wait for one looks like a wait for a sibling.
  const auto awaits_device = [](const WaitingCall& call) {
    return call.task != 0 && !may_wait_for_ack(call.op);
  };
  return std::ranges::none_of(slot.waiting, awaits_device) &&
         std::ranges::all_of(simulation_.find_process(slot.pid)->threads, &process::Thread::awaits_sibling);
}

bool Director::any_running(const std::function<bool(const ProcessRecord&)>& wanted) const {
  return std::ranges::any_of(folder_.slots(),
                             [&](const ProcessRecord& slot) { return is_running(slot) && wanted(slot); });
}

bool Director::is_disturbed() const {
  const auto delayed = [](const ProcessRecord& slot) { return slot.delayed.load(); };
  return ending_.disturbed || simulation_.timed_out_in_a_pause || is_too_costly() ||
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
  return requests_to_work_ >= launch_.patience.requests || undisturbed_time() > launch_.patience.total;
}

// A program that polls while it waits has done no wrong, so this ends the run and proves nothing.
bool Director::is_too_costly() const {
  return requests_to_wait_ / 10 >= launch_.patience.requests;
}

View Director::view_of(const ProcessRecord& slot) {
  process::Process& process = *simulation_.find_process(slot.pid);
  View view{.real_id = process.threads.front()->real_id};
  for (const process::Thread* thread : process.threads) {
    if (thread->call_under_way) view.calls.emplace_back(thread->id, *thread->call_under_way);
  }
  simulation_.files->show_readiness();
  view.is_readable = [&process](int descriptor) {
    const auto helper = std::ranges::find(process.threads, false, &process::Thread::in_kernel);
    return helper != process.threads.end() &&
           (*helper)->run(SYS_poll, (*helper)->lend(pollfd{descriptor, POLLIN, 0}), 1, 0) > 0;
  };
  view.look_into_cq = [this, &process](std::uint64_t address) -> std::optional<CqContents> {
    const fabric::Cq* cq = simulation_.verbs->cq_at(process, static_cast<process::Word>(address));
    if (cq == nullptr) return std::nullopt;
    CqContents contents{.solicited_only = cq->armed == fabric::Cq::Armed::solicited};
    for (const fabric::Completion* each = cq->completions.front(); each != nullptr; each = each->next) {
      ++contents.completions;
      contents.from_peer += each->wc.status != IBV_WC_SUCCESS || (each->wc.opcode & IBV_WC_RECV) != 0 ? 1 : 0;
    }
    return contents;
  };
  return view;
}

Ending Director::conclude(sched::StopReason reason) {
  using How = Ending::How;
  const bool stuck = any_running(
      [&](const ProcessRecord& slot) { return is_stuck(slot) && slot.destroying_since() != never; });
  if (gave_up_ || reason != sched::StopReason::finished || stuck) {
    for (const ProcessRecord& slot : folder_.slots()) {
      if (!is_running(slot)) continue;
      Hung& hung = ending_.hung.emplace_back(
          Hung{&slot, is_stuck(slot), {}, study_idleness(slot, folder_.journal_of(slot), view_of(slot))});
      hung.idleness.lost_wakeup &=
          !is_endless() && !is_too_costly() && !slot.delaying;  // Only what has come to rest proves anything.
    }
    const bool excused = is_too_costly() || (peer_has_gone() && !is_endless());
    ending_.how = !has_hung(launch_, folder_, ending_.hung, excused) ? How::peer_gone
                  : is_endless()                                     ? How::endless
                                                                     : How::hung;
    if (ending_.how == How::peer_gone) ending_.hung.clear();
  }
  record_signal(folder_.path().c_str(), end_of_run);
  ending_.disturbed = is_disturbed();
  ending_.time = simulation_.now();
  ending_.digest = simulation_.digest;
  for (const ProcessRecord& slot : folder_.slots()) {
    if (is_running(slot)) ending_.remaining.push_back(slot.name());
    if (simulation_.find_process(slot.pid)->exited_in_haste) ending_.exited_in_haste.push_back(slot.pid);
  }
  for (Hung& hung : ending_.hung) {
    process::Process& process = *simulation_.find_process(hung.slot->pid);
    for (process::Thread* thread : std::vector(process.threads)) {
      const std::string name = host::read_setting(fmt::format("/proc/{0}/task/{0}/comm", thread->real_id));
      hung.threads.push_back({thread->id, name != program_name(process) ? name : "", frames_of(*thread)});
    }
  }
  return ending_;
}

}  // namespace verbstorm::exec
