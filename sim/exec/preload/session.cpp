#include "sim/exec/preload/session.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "sim/core/files.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;

// A line costs a system call, which would halve the rate of a benchmark.
constexpr std::size_t data_lines_in_a_row = 64;
constexpr Duration patience_for_an_ack = 5s;

int open_journal(const std::filesystem::path& file) {
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (descriptor < 0) throw RigBroke(fmt::format("cannot write {}: {}", file.string(), std::strerror(errno)));
  return descriptor;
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

bool may_wait_for_ack(Op op) {
  return op == Op::ibv_destroy_cq || op == Op::ibv_destroy_qp || op == Op::ibv_destroy_srq ||
         op == Op::rdma_destroy_id || op == Op::rdma_destroy_ep || op == Op::rdma_destroy_qp ||
         op == Op::rdma_migrate_id;
}

bool may_wait(Op op) {
  return may_wait_for_ack(op) || op == Op::rdma_get_cm_event || op == Op::ibv_get_cq_event ||
         op == Op::ibv_get_async_event || op == Op::rdma_get_request || op == Op::rdma_connect ||
         op == Op::rdma_accept || op == Op::rdma_disconnect;
}

}  // namespace

Session::Session(const std::filesystem::path& folder, bool forked)
    : board_(*map_board(folder)),
      index_(claim_slot(folder, board_, program_invocation_short_name)),
      slot_(board_.slots.at(index_)),
      file_(open_journal(journal_file(folder, index_))),
      environment_(1, std::chrono::steady_clock::time_point(board_.start)),
      pipeline_(environment_, recorder_, interpose::real_provider(),
                {.checks = {.leaks = Severity::warning},
                 .visits_per_point = board_.visits_per_point,
                 .data_lines = data_lines_in_a_row,
                 .armed_at_start = true}),
      forked_(forked) {
  pipeline_.watch(this);
  arm(folder);
}

void Session::arm(const std::filesystem::path& folder) {
  const std::string lines = read_file(faults_file(folder));
  const std::string arguments = lines.empty() ? "" : read_file("/proc/self/cmdline");
  std::size_t number = 0;
  for (std::string_view rest = lines; !rest.empty(); ++number) {
    const std::size_t end = rest.find('\n');
    const faults::Fault fault = faults::parse_fault(rest.substr(0, end));
    rest.remove_prefix(end + 1);
    if (!selects(fault.process, slot_, arguments)) continue;
    fault_numbers_.push_back(number);
    pipeline_.arm(fault);
  }
}

void Session::finish(int exit_status) {
  slot_.exit_status = exit_status & 0xff;
  slot_.exiting = true;
  publish_visits();
  const std::lock_guard guard(environment_);
  pipeline_.checker().finish();
}

void Session::publish() {
  publish_visits();
  const std::lock_guard guard(environment_);
  if (const Duration delay = environment_.injected_delay(); std::exchange(injected_delay_, delay) != delay) {
    note_progress();
    for (auto& [task, call] : waiting_calls_) call.since = environment_.now();
  }
  slot_.destroying =
      std::ranges::any_of(waiting_calls_, [](const auto& each) { return may_wait_for_ack(each.second.op); });
  slot_.stuck = waits_for_ack_in_vain();
}

void Session::publish_visits() {
  if (board_.visits_per_point == 0) return;
  const std::lock_guard guard(publishing_);
  const std::vector<faults::Visit> visits = pipeline_.reached();
  const auto fresh =
      std::as_bytes(std::span(visits).subspan(std::exchange(visits_published_, visits.size())));
  if (!fresh.empty())
    file_.add_fact(visits_fact, {reinterpret_cast<const char*>(fresh.data()), fresh.size()});
}

bool Session::waits_for_ack_in_vain() {
  for (const auto& [task, call] : waiting_calls_) {
    if (may_wait_for_ack(call.op) && environment_.now() - call.since > patience_for_an_ack) {
      return !pipeline_.checker().explain_hang().empty();
    }
  }
  return false;
}

std::vector<std::string> Session::describe_hang() {
  std::vector<std::string> lines = pipeline_.checker().explain_hang();
  for (const auto& [task, call] : waiting_calls_) {
    lines.push_back(fmt::format("\"{}\" has been in {} since {:.3f} s", environment_.task_name(task),
                                name(call.op), std::chrono::duration<double>(call.since).count()));
  }
  return lines;
}

void Session::report_directly(Finding finding) {
  finding.time = environment_.now();
  if (finding.task != 0) finding.task_name = fmt::format("thread {}", finding.task);
  add(finding);
}

void Session::add(const TraceLine& line) {
  const Uncancellable uncancellable;
  file_.add(line);
}

void Session::add(const Finding& finding) {
  const Uncancellable uncancellable;
  file_.add(finding);
}

void Session::fault_fired(std::size_t fault) {
  const Uncancellable uncancellable;
  file_.fault_fired(fault_numbers_.at(fault));
}

void Session::note_progress() {
  // Only one thread at a time gets here, so the cost of an atomic increment would buy nothing.
  slot_.progress.store(slot_.progress.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void Session::calling(Op op, Label /*label*/) {
  if (may_wait(op)) waiting_calls_[environment_.task()] = {op, environment_.now()};
}

void Session::returned(Op op, Label /*label*/, int error) {
  if (may_wait(op)) waiting_calls_.erase(environment_.task());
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

void Session::delivered(faults::Point /*point*/, Label /*label*/, bool /*ok*/) {
  note_progress();
}

void Session::uses_device(const ibv_device& device) {
  const Uncancellable uncancellable;
  if (devices_.insert(device.name).second) file_.add_fact(device_fact, device.name);
}

void Session::fired(const faults::Fault& fault, Label /*label*/) {
  if (!faults::only_delays(fault.action)) slot_.harmed = true;
}

}  // namespace verbstorm::exec
