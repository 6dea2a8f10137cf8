#include "sim/targets/program/preload/session.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "sim/core/files.hpp"
#include "sim/interpose/describe.hpp"
#include "sim/process/bench_hooks.hpp"
#include "sim/targets/program/shared/inventory.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;

// A line costs a system call, which would halve the rate of a benchmark.
constexpr std::size_t data_lines_in_a_row = 64;
constexpr checks::Options lenient_checks{.leaks = Severity::warning, .refusals = Severity::warning};

// Out of the way of the numbers that the program's own descriptors would get.
int open_journal(const std::filesystem::path& file) {
  const int low = ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (low < 0) throw RigBroke(fmt::format("cannot write {}: {}", file.string(), std::strerror(errno)));
  for (int lowest = 1000; lowest > low; lowest = lowest * 3 / 4) {
    if (const int high = ::fcntl(low, F_DUPFD_CLOEXEC, lowest); high >= 0) {
      ::close(low);
      return high;
    }
  }
  return low;
}

// write() is a cancellation point, where the call being recorded may be none.
class Uncancellable {
 public:
  Uncancellable() { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~Uncancellable() { ::pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

// A program can spin on these for ever and get nowhere.
bool only_looks(Op op) {
  switch (op) {
    case Op::ibv_poll_cq:
    case Op::ibv_start_poll:
    case Op::ibv_next_poll:
    case Op::ibv_end_poll:
    case Op::ibv_req_notify_cq:
    case Op::ibv_query_qp:
    case Op::ibv_query_port:
      return true;
    default:
      return false;
  }
}

bool is_send(Op op) {
  return op == Op::ibv_post_send || op == Op::ibv_wr_complete;
}

bool may_wait(Op op) {
  return may_wait_for_ack(op) || op == Op::rdma_get_cm_event || op == Op::ibv_get_cq_event ||
         op == Op::ibv_get_async_event || op == Op::rdma_get_request || op == Op::rdma_connect ||
         op == Op::rdma_accept || op == Op::rdma_disconnect;
}

}  // namespace

Session::Session(const std::filesystem::path& folder, Board& board, bool forked)
    : board_(board),
      index_(claim_slot(folder, board_, program_invocation_short_name)),
      slot_(board_.slots.at(index_)),
      maps_copy_(maps_file(folder, index_)),
      file_(open_journal(journal_file(folder, index_)), slot_.journal_error),
      environment_(1, std::chrono::steady_clock::time_point(board_.start)),
      forked_(forked) {
  environment_.show_delays_in(slot_.delaying);
  read_faults(folder);
  start_pipeline(interpose::real_provider(), lenient_checks);
  if (verbstorm_sim_entry == nullptr) return;
  environment_.outside_scheduler = verbstorm_sim_entry;
  debugged_ = slot_.name() == board_.debugged.data();
  if (debugged_) verbstorm_sim_debug();
}

void Session::read_faults(const std::filesystem::path& folder) {
  const std::string lines = read_file(faults_file(folder));
  const std::string arguments = lines.empty() && board_.aim[0] == 0 ? "" : read_file("/proc/self/cmdline");
  slot_.aimed_at = selects(board_.aim.data(), slot_, arguments);
  std::size_t number = 0;
  for (std::string_view rest = lines; !rest.empty(); ++number) {
    const std::size_t end = rest.find('\n');
    const faults::Fault fault = faults::parse_fault(rest.substr(0, end));
    rest.remove_prefix(end + 1);
    if (selects(fault.process, slot_, arguments)) faults_.emplace_back(fault, number);
  }
}

void Session::start_pipeline(const Provider& provider, checks::Options checks) {
  checks.keeps_changes = true;
  pipeline_.emplace(environment_, recorder_, provider,
                    interpose::Options{.checks = checks,
                                       .visits_per_point = board_.visits_per_point,
                                       .data_lines = data_lines_in_a_row,
                                       .armed_at_start = fixtures_journal_ == nullptr,
                                       .surveys_program = true,
                                       .first_harm = &board_.first_harm});
  pipeline_->watch(this);
  for (const auto& [fault, number] : faults_) pipeline_->arm(fault);
}

interpose::Pipeline& Session::enter(const Provider& fabric, const checks::Options& checks, Journal& journal,
                                    interpose::Watcher& outages) {
  fixtures_journal_ = &journal;
  fixtures_outages_ = &outages;
  start_pipeline(fabric, checks);
  return *pipeline_;
}

void Session::leave() {
  fixtures_journal_ = nullptr;
  fixtures_outages_ = nullptr;
  start_pipeline(interpose::real_provider(), lenient_checks);
}

void Session::finish(int exit_status) {
  slot_.exit_status = exit_status & 0xff;
  slot_.exiting = true;
  if (board_.keeps_origins && slot_.harmed) {
    // Once main has returned, the entry point is the only frame that is the program's own.
    const auto is_own = [](const Frame& frame) { return culprit({frame}) != nullptr; };
    slot_.main_returned = std::ranges::count_if(symbolise(capture_stack()), is_own) <= 1;
  }
  const std::lock_guard guard(environment_);
  keep_late_visits();
  pipeline_->checker().finish();
}

void Session::report_directly(Finding finding) {
  finding.time = environment_.now();
  if (finding.task != 0) finding.task_name = fmt::format("thread {}", finding.task);
  add(finding);
}

void Session::add(const TraceLine& line) {
  const Uncancellable uncancellable;
  file_.add(line);
  if (fixtures_journal_ != nullptr) fixtures_journal_->add(line);
}

void Session::add(const Finding& finding) {
  const Uncancellable uncancellable;
  Finding lenient = finding;
  if (finding.kind == "leak") lenient.severity = Severity::warning;  // The launcher weighs leaks.
  file_.add(lenient);
  if (fixtures_journal_ != nullptr) fixtures_journal_->add(finding);
  // Not raise(), whose system calls the recorded run did not make.
  if (finding.time >= board_.debugged_until && std::exchange(debugged_, false)) asm volatile("int3");
}

void Session::fault_fired(std::size_t fault) {
  note_progress();
  if (fault >= faults_.size()) return;
  const Uncancellable uncancellable;
  const faults::Action& action = faults_[fault].first.action;
  file_.fault_fired(faults_[fault].second);
  (faults::only_delays(action) ? slot_.delayed : slot_.harmed) = true;
  if (Time none{}; !faults::only_delays(action))
    board_.first_harm.compare_exchange_strong(none, std::max(environment_.now(), 1ns));
  if (board_.keeps_origins && std::holds_alternative<faults::Fail>(action))
    file_.add_fact(failure_fact, to_fact({.frames = symbolise(capture_stack())}));
  if (faults::is_silent(action)) board_.silent_harm = true;
  if (faults::is_final(action)) board_.final_harm = true;
}

void Session::bring_about(std::size_t fault, const faults::Action& action, Label label) {
  const auto* crash = std::get_if<faults::Crash>(&action);
  if (crash == nullptr && fixtures_outages_ != nullptr)
    return fixtures_outages_->bring_about(fault, action, label);
  const Uncancellable uncancellable;
  if (crash == nullptr || crash->silent) {
    slot_.outage = static_cast<std::uint32_t>(faults_.at(fault).second + 1);
    while (slot_.outage != 0) ::usleep(100);
  }
  if (crash == nullptr) return;
  slot_.crashed_by_fault = true;
  ::kill(::getpid(), SIGKILL);
}

void Session::add_fact(std::string_view key, std::string_view value) {
  const Uncancellable uncancellable;
  file_.add_fact(key, value);
}

void Session::note_progress() {
  // Only one thread at a time gets here, so the cost of an atomic increment would buy nothing.
  slot_.progress.store(slot_.progress.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void Session::calling(Op op, Label /*label*/) {
  const TaskId task = environment_.task();
  if (task >= introduced_.size()) introduced_.resize(task + 1);
  if (!introduced_[task]) add_fact(thread_fact, bytes_of(ThreadFact{task, ::gettid()}));
  introduced_[task] = true;
  if (!may_wait(op)) return;
  const auto entry =
      std::ranges::find_if(slot_.waiting, [](const WaitingCall& call) { return call.task == 0; });
  if (entry == slot_.waiting.end()) return;
  entry->op = op;
  entry->since = environment_.now();
  entry->task = task;
}

void Session::checked(const Call& call) {
  note_retries(call);
  if (call.returned != nullptr && (call.op == Op::ibv_req_notify_cq || call.op == Op::ibv_get_cq_event))
    note_arming(call);
  if (call.returned != nullptr && !interpose::is_data_path(call.op)) note_changes();
  if (may_have_stalled(call)) publish_stalls();
}

void Session::note_changes() {
  for (const checks::Change& change : pipeline_->checker().take_changes()) {
    const Time now = environment_.now();
    if (!change.made) {
      add_fact(gone_fact, bytes_of(GoneFact{change.object, now}));
      continue;
    }
    const bool with_origin = board_.keeps_origins && change.programs_own;
    add_fact(made_fact,
             to_fact({change.object, change.programs_own, reinterpret_cast<std::uintptr_t>(change.handle),
                      change.descriptor, change.channel, change.op, change.task, now,
                      with_origin ? symbolise(change.stack) : std::vector<Frame>{}}));
  }
  keep_late_visits();
}

void Session::note_arming(const Call& call) {
  if (call.error != 0) return;
  const bool arms = call.op == Op::ibv_req_notify_cq;
  checks::Checker& checker = pipeline_->checker();
  const ObjectRef cq =
      (arms ? checker.subject(call) : checker.subject(*std::get<1>(call.args<Op::ibv_get_cq_event>())))
          .object;
  if (cq.number < slot_.armed.size()) slot_.armed.at(cq.number).store(arms, std::memory_order_relaxed);
}

void Session::note_retries(const Call& call) {
  constexpr std::uint8_t highest_count = 7;
  if (is_send(call.op) && call.returned == nullptr) slot_.send_pending.store(true, std::memory_order_relaxed);
  if (is_send(call.op) && !retries_on_.empty()) add_fact(retries_fact, std::exchange(retries_on_, {}));
  if (call.op != Op::ibv_modify_qp || call.returned == nullptr || call.error != 0) return;
  const auto& [qp, attributes, mask] = call.args<Op::ibv_modify_qp>();
  if ((mask & IBV_QP_RETRY_CNT) != 0 && attributes->retry_cnt == highest_count)
    retries_on_ = qp->context->device->name;
}

// To find out takes a walk over every object, which the data path cannot afford.
bool Session::may_have_stalled(const Call& call) {
  const bool succeeded = call.returned != nullptr && call.error == 0;
  if (call.op == Op::ibv_req_notify_cq && succeeded) ++armed_cqs_;
  if (call.op == Op::ibv_get_cq_event) {
    if (succeeded) armed_cqs_ = std::max<std::int64_t>(armed_cqs_ - 1, 0);
    return slot_.stalled || (call.returned == nullptr && armed_cqs_ == 0);
  }
  if (may_wait(call.op)) return true;
  if (!slot_.stalled.load(std::memory_order_relaxed)) return false;
  constexpr std::uint32_t data_calls_between_looks = 1024;
  const bool on_data_path = is_send(call.op) || call.op == Op::ibv_post_recv ||
                            (only_looks(call.op) && call.op != Op::ibv_req_notify_cq);
  return !on_data_path || ++data_calls_ % data_calls_between_looks == 0;
}

// A program with very many objects goes without, once this would take over a tenth of its time.
void Session::publish_stalls() {
  const Time start = environment_.now();
  std::string stalls;
  if (explaining_ <= 100ms + start / 10) {
    for (const std::string& line : pipeline_->checker().explain_hang()) stalls += line + '\n';
    explaining_ += environment_.now() - start;
  }
  if (stalls == stalls_) return;
  stalls_ = std::move(stalls);
  add_fact(stalls_fact, stalls_);
  slot_.stalled = !stalls_.empty();
}

void Session::visited(const faults::Visit& visit) {
  add_fact(visit_fact, bytes_of(visit));
}

// Of the visits that are too many to keep, the ones that matter are the last before something else happens.
void Session::visited_again(const faults::Visit& visit) {
  const auto earlier = std::ranges::find_if(late_visits_, [&](const faults::Visit& each) {
    return each.at == visit.at && each.raise == visit.raise;
  });
  (earlier != late_visits_.end() ? *earlier : late_visits_.emplace_back()) = visit;
}

void Session::keep_late_visits() {
  for (const faults::Visit& visit : std::exchange(late_visits_, {})) visited(visit);
}

void Session::events_ready(std::size_t count) {
  slot_.events_ready = static_cast<std::uint32_t>(count);
}

void Session::returned(Op op, Label /*label*/, int error) {
  if (may_wait(op)) {
    for (WaitingCall& call : slot_.waiting) {
      if (call.task == environment_.task()) call.task = 0;
    }
  }
  if (op == Op::rdma_listen && error == 0) {
    slot_.listens = true;
    note_listening();
  }
  if (!only_looks(op) && error != EAGAIN && error != EINTR) note_progress();
  // The ledger of a forked child starts empty, so the checker cannot tell.
  if (forked_ && error == EACCES && is_cm(op) && op != Op::rdma_bind_addr) {
    forked_ = false;
    recorder_.report({.kind = "used-after-fork",
                      .message = fmt::format("{} failed with EACCES: its channel belongs to the process that "
                                             "forked this one",
                                             name(op)),
                      .stacks = {{"called at", symbolise(capture_stack())}}});
  }
}

void Session::disconnects_pending(std::size_t count) {
  slot_.disconnecting = count > 0;
}

void Session::delivered(faults::Point point, Label /*label*/, bool /*ok*/) {
  if (point == faults::Point::completion(faults::Point::Queue::send))
    slot_.send_pending.store(false, std::memory_order_relaxed);
  note_progress();
}

void Session::uses_device(const ibv_device& device) {
  if (devices_.insert(device.name).second) add_fact(device_fact, device.name);
}

}  // namespace verbstorm::exec
