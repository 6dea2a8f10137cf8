#include "sim/interpose/verbs/completions.hpp"

#include <algorithm>
#include <array>

#include "sim/interpose/tracer.hpp"

namespace verbstorm::interpose {
namespace {

using faults::Point;

// The pipeline's own request, which the program never sees complete.
constexpr std::uint64_t marker_wr_id = 0xfee1'dead'7665'7262;
// rxe takes any number of unsignalled sends, but no queue holds more than this.
constexpr std::size_t most_sends_kept = 1 << 16;

ibv_wc error_completion(std::uint64_t wr_id, std::uint32_t qp_num, ibv_wc_status status) {
  return {.wr_id = wr_id, .status = status, .qp_num = qp_num};
}

// `opcode` is the request's, where that is known. Its completion says less.
faults::Traits traits_of(const ibv_wc& completion, const ibv_qp* qp, std::optional<ibv_wr_opcode> opcode) {
  using faults::Traits;
  const ibv_wc_opcode done = completion.opcode;
  Traits traits;
  traits.set(Traits::iwarp, is_iwarp(qp->context));
  traits.set(Traits::unreliable, qp->qp_type == IBV_QPT_UD || qp->qp_type == IBV_QPT_UC);
  traits.set(Traits::takes_receive, done == IBV_WC_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
  traits.set(Traits::has_rkey, done == IBV_WC_RDMA_WRITE || done == IBV_WC_RDMA_READ ||
                                   done == IBV_WC_COMP_SWAP || done == IBV_WC_FETCH_ADD ||
                                   opcode == IBV_WR_SEND_WITH_INV);
  traits.set(Traits::stays_local, done == IBV_WC_BIND_MW || done == IBV_WC_LOCAL_INV);
  traits.set(Traits::binds, done == IBV_WC_BIND_MW);
  return traits;
}

// A responder that refuses a request goes into error itself, and is told why.
std::optional<ibv_event_type> responder_event(ibv_wc_status status, Point point) {
  if (point.queue() != Point::Queue::send) return std::nullopt;
  if (status == IBV_WC_REM_ACCESS_ERR) return IBV_EVENT_QP_ACCESS_ERR;
  if (status == IBV_WC_REM_INV_REQ_ERR) return IBV_EVENT_QP_REQ_ERR;
  if (status == IBV_WC_REM_OP_ERR) return IBV_EVENT_QP_FATAL;
  return std::nullopt;
}

}  // namespace

void Completions::posted(const ibv_qp* qp, const ibv_send_wr* chain) {
  QpState* state = connections_.find(qp);
  if (state == nullptr) return;
  auto& sends = state->sends;
  if (sends.size() >= 2 * most_sends_kept) sends.erase(sends.begin(), sends.begin() + most_sends_kept);
  for (; chain != nullptr; chain = chain->next) {
    sends.push_back(
        {chain->wr_id, state->signals_all || (chain->send_flags & IBV_SEND_SIGNALED) != 0, chain->opcode});
  }
}

void Completions::refused(const ibv_qp* qp, const ibv_send_wr* chain) {
  QpState* state = connections_.find(qp);
  if (state == nullptr) return;
  auto& sends = state->sends;
  for (; chain != nullptr; chain = chain->next) {
    const auto last = std::ranges::find(sends.rbegin(), sends.rend(), chain->wr_id, &PostedSend::wr_id);
    if (last != sends.rend()) sends.erase(std::next(last).base());
  }
}

void Completions::reset(const ibv_qp* qp) {
  if (QpState* state = connections_.find(qp)) {
    state->failed = false;
    state->sends.clear();
  }
}

void Completions::expect_holding() {
  activate();
  cq_events_.screen_with([this](ibv_cq* cq) { return has_only_held(cq); });
}

int Completions::fetch(ibv_cq* cq, std::span<ibv_wc> scratch, std::vector<Aftermath>& aftermath) {
  while (backlogs_[cq].fetching) bench_.environment.wait(fetchers_, never, {"another poller", {}});
  backlogs_[cq].fetching = true;
  for (const ibv_wc& completion : std::exchange(backlogs_[cq].suspended, {}))
    screen(cq, completion, aftermath);
  int fetched = 0;
  while (backlogs_[cq].waiting.size() < scratch.size()) {
    const auto wanted = static_cast<int>(scratch.size() - backlogs_[cq].waiting.size());
    bench_.in_provider(Depth::inside_libibverbs, [&] { fetched = poll_unseen(cq, wanted, scratch.data()); });
    for (int index = 0; index < fetched; ++index)
      screen(cq, scratch[static_cast<std::size_t>(index)], aftermath);
    if (fetched < wanted) break;
  }
  backlogs_[cq].fetching = false;
  bench_.environment.notify_all(fetchers_);
  return std::max(-fetched, 0);
}

void Completions::poll(Invocation& call) {
  const auto& [cq, capacity, completions] = call.args<Op::ibv_poll_cq>();
  if (capacity <= 0) return bench_.forward(call);
  std::vector<Aftermath> aftermath;
  const int error = fetch(cq, {completions, static_cast<std::size_t>(capacity)}, aftermath);
  Backlog& backlog = backlogs_[cq];
  call.answer(call, backlog.waiting.empty() ? error : 0);
  for (int& count = call.result_slot<Op::ibv_poll_cq>(); count < capacity && backlog.has_ready();
       backlog.waiting.pop_front()) {
    completions[count++] = backlog.waiting.front().completion;
    call.injected = call.injected || backlog.waiting.front().forged;
  }
  for (const Aftermath& each : aftermath) carry_out(each);
}

bool Completions::has_only_held(ibv_cq* cq) {
  if (backlogs_[cq].extended) return false;
  std::array<ibv_wc, 1> scratch{};
  std::vector<Aftermath> aftermath;
  fetch(cq, scratch, aftermath);
  for (const Aftermath& each : aftermath) carry_out(each);
  const auto found = backlogs_.find(cq);
  return found != backlogs_.end() && !found->second.has_ready() &&
         (!found->second.waiting.empty() || !found->second.suspended.empty());
}

// Here there is no array to put a completion aside from, so a delay holds the polling thread.
void Completions::poll_extended(Invocation& call, ibv_cq_ex* cq) {
  bench_.forward(call);
  if (call.error != 0) return;
  ibv_wc completion = current_completion(cq);
  QpState* state = connections_.find(bench_.checker.queue_pair(ibv_cq_ex_to_cq(cq), completion.qp_num));
  if (state == nullptr) return;
  state->sends.clear();
  std::vector<Aftermath> aftermath;
  const Outcome outcome = judge(completion, *state, std::nullopt, aftermath);
  cq->status = completion.status;
  call.injected = outcome.forged;
  aftermath.push_back({.victim = outcome.victim, .pauses = outcome.delays});
  for (const Aftermath& each : aftermath) carry_out(each);
}

Completions::Outcome Completions::judge(ibv_wc& completion, QpState& state,
                                        std::optional<ibv_wr_opcode> opcode,
                                        std::vector<Aftermath>& aftermath) {
  if (completion.status != IBV_WC_SUCCESS) return {};
  if (state.failed) {
    completion = error_completion(completion.wr_id, completion.qp_num, IBV_WC_WR_FLUSH_ERR);
    return {.forged = true};
  }
  Outcome outcome{.victim = {point_of(completion), bench_.checker.subject(state.qp)}};
  const Victim& victim = outcome.victim;
  const faults::Traits traits = traits_of(completion, state.qp, opcode);
  injector_.visit(victim, traits);
  if (raiser_.surveying()) raiser_.survey(victim, state.qp, nullptr);
  injector_.passed(victim.point);
  const Strikes strikes =
      injector_.triggers().match(victim.point, victim.subject.label, [&](const auto& action) {
        const auto* become = std::get_if<faults::BecomeStatus>(&action);
        if (become == nullptr) return !is_raise(action);
        return std::ranges::count(faults::status_replacements(victim.point), become->status) != 0 &&
               faults::is_possible(action, victim.point, traits);
      });
  for (faults::ArmedFault* strike : strikes) {
    const auto* become = std::get_if<faults::BecomeStatus>(&strike->fault.action);
    if (become == nullptr) {
      outcome.delays.push_back(strike);
      continue;
    }
    injector_.fire(*strike, victim);
    if (!state.failed) completion = error_completion(completion.wr_id, completion.qp_num, become->status);
    state.failed = outcome.forged = true;
  }
  if (state.failed || (raiser_.armed() && injector_.triggers().watches(victim.point))) {
    aftermath.push_back({victim, state.qp, completion.status});
  }
  return outcome;
}

void Completions::screen(ibv_cq* cq, ibv_wc completion, std::vector<Aftermath>& aftermath) {
  Backlog& backlog = backlogs_[cq];
  QpState* state = connections_.find(bench_.checker.queue_pair(cq, completion.qp_num));
  if (state != nullptr && state->awaits_event) return backlog.suspended.push_back(completion);
  const bool sends_here = state != nullptr && state->qp->send_cq == cq;
  const auto opcode = sends_here ? settle_sends(*state, completion, backlog) : std::nullopt;
  if (completion.wr_id == marker_wr_id) return;
  if (state == nullptr) return backlog.waiting.push_back({completion});

  const Outcome outcome = judge(completion, *state, opcode, aftermath);
  Waiting& waiting = backlog.waiting.emplace_back(Waiting{completion, outcome.forged});
  if (state->peer_left) return aftermath.push_back({.victim = outcome.victim, .pauses = outcome.delays});
  for (faults::ArmedFault* strike : outcome.delays) {
    waiting.gates.push_back(injector_.hold_back(*strike, outcome.victim, [this, cq] { gate_opened(cq); }));
  }
}

// A send's completion says that the unsignalled ones before it are done too. If the QP is to have failed
// by then, they need flushes of their own, which the provider will not give. Returns the opcode of the
// request.
std::optional<ibv_wr_opcode> Completions::settle_sends(QpState& state, const ibv_wc& completion,
                                                       Backlog& backlog) {
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (succeeded && point_of(completion).queue() != Point::Queue::send) return std::nullopt;
  auto& sends = state.sends;
  const auto own = std::ranges::find_if(sends, [&](const PostedSend& send) {
    return send.signalled || (!succeeded && send.wr_id == completion.wr_id);
  });
  if (own == sends.end() || own->wr_id != completion.wr_id) return std::nullopt;
  for (auto silent = sends.begin(); state.failed && silent != own; ++silent) {
    backlog.waiting.push_back(
        {error_completion(silent->wr_id, completion.qp_num, IBV_WC_WR_FLUSH_ERR), true});
  }
  const ibv_wr_opcode opcode = own->opcode;
  sends.erase(sends.begin(), own + 1);
  return opcode;
}

void Completions::carry_out(const Aftermath& aftermath) {
  if (aftermath.status != IBV_WC_SUCCESS && connections_.find(aftermath.qp) != nullptr) {
    connections_.move_to_error(std::array{aftermath.qp});
    flush_trailing_sends(*connections_.find(aftermath.qp));
    if (const auto event = responder_event(aftermath.status, aftermath.victim.point)) {
      if (ibv_qp* peer = connections_.peer_of(*connections_.find(aftermath.qp)))
        async_events_.raise(*event, peer, nullptr);
    }
  }
  if (raiser_.armed() && aftermath.qp != nullptr) raiser_.strike(aftermath.victim, aftermath.qp, nullptr);
  for (faults::ArmedFault* strike : aftermath.pauses) {
    if (strike->armed) injector_.pause(*strike, aftermath.victim);
  }
}

// Only a later completion can tell which of the last unsignalled sends the provider has finished silently.
void Completions::flush_trailing_sends(const QpState& state) {
  if (state.sends.empty() || state.sends.back().signalled || state.qp->qp_type == IBV_QPT_UD) return;
  ibv_qp* qp = state.qp;
  ibv_send_wr marker{.wr_id = marker_wr_id, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  bool accepted = false;
  posted(qp, &marker);
  connections_.intervene(Depth::inside_libibverbs, [&] { accepted = post_unseen(qp, &marker); });
  if (!accepted) refused(qp, &marker);
}

void Completions::gate_opened(ibv_cq* cq) {
  const auto found = backlogs_.find(cq);
  if (found != backlogs_.end() && found->second.has_ready()) cq_events_.released(cq);
}

void Completions::suspend(QpState& state) {
  expect_holding();
  state.awaits_event = true;
}

void Completions::resume(QpState& state) {
  if (!std::exchange(state.awaits_event, false)) return;
  for (ibv_cq* cq : {state.qp->send_cq, state.qp->recv_cq}) {
    if (std::ranges::count(backlogs_[cq].suspended, state.qp->qp_num, &ibv_wc::qp_num) > 0)
      cq_events_.released(cq);
  }
}

void Completions::peer_left(QpState& state) {
  state.peer_left = true;
  const auto found = backlogs_.find(state.qp->recv_cq);
  if (found == backlogs_.end()) return;
  for (const Waiting& each : found->second.waiting) {
    for (const auto& gate : each.gates) injector_.open(*gate);
  }
}

void Completions::retire(const ibv_qp* qp) {
  for (ibv_cq* cq : {qp->send_cq, qp->recv_cq}) {
    const auto found = backlogs_.find(cq);
    if (found == backlogs_.end()) continue;
    Backlog& backlog = found->second;
    const auto is_its = [&](const ibv_wc& completion) { return completion.qp_num == qp->qp_num; };
    const auto purged =
        std::erase_if(backlog.suspended, is_its) +
        std::erase_if(backlog.waiting, [&](const Waiting& each) { return is_its(each.completion); });
    if (purged > 0) backlog.waiting.empty() ? cq_events_.discarded(cq) : gate_opened(cq);
  }
}

}  // namespace verbstorm::interpose
