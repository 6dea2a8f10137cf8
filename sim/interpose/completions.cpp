#include "sim/interpose/completions.hpp"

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

bool can_end_in(ibv_wc_status status, Point point, const ibv_qp* qp) {
  const auto possible = faults::status_replacements(point);
  if (std::ranges::find(possible, status) == possible.end()) return false;
  const bool local = status == IBV_WC_WR_FLUSH_ERR || status == IBV_WC_LOC_LEN_ERR ||
                     status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_LOC_QP_OP_ERR ||
                     status == IBV_WC_FATAL_ERR || status == IBV_WC_GENERAL_ERR;
  return local || (qp->qp_type != IBV_QPT_UD && qp->qp_type != IBV_QPT_UC);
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
    sends.push_back({chain->wr_id, state->signals_all || (chain->send_flags & IBV_SEND_SIGNALED) != 0});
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

void Completions::poll(Invocation& call) {
  auto& [cq, asked, completions] = call.mutable_args<Op::ibv_poll_cq>();
  const int capacity = asked;
  std::vector<Aftermath> aftermath;
  while (std::ssize(backlogs_[cq]) < capacity) {
    const int wanted = asked = capacity - static_cast<int>(backlogs_[cq].size());
    bench_.forward(call);
    asked = capacity;
    const int fetched = call.result_slot<Op::ibv_poll_cq>();
    if (fetched < 0 && backlogs_[cq].empty()) return;
    for (int index = 0; index < fetched; ++index) screen(cq, completions[index], aftermath);
    if (fetched < wanted) break;
  }

  call.answer(call, 0);
  int& delivered = call.result_slot<Op::ibv_poll_cq>();
  Backlog& backlog = backlogs_[cq];
  for (; delivered < capacity && !backlog.empty() && all_open(backlog.front().gates); backlog.pop_front()) {
    completions[delivered++] = backlog.front().completion;
    call.injected = call.injected || backlog.front().forged;
  }
  for (const Aftermath& each : aftermath) carry_out(each);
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
  const Outcome outcome = judge(completion, *state, aftermath);
  cq->status = completion.status;
  call.injected = outcome.forged;
  for (const Aftermath& each : aftermath) carry_out(each);
  for (faults::ArmedFault* strike : outcome.delays) {
    if (strike->armed) injector_.pause(*strike, outcome.victim);
  }
}

Completions::Outcome Completions::judge(ibv_wc& completion, QpState& state,
                                        std::vector<Aftermath>& aftermath) {
  if (completion.status != IBV_WC_SUCCESS) return {};
  if (state.failed) {
    completion = error_completion(completion.wr_id, completion.qp_num, IBV_WC_WR_FLUSH_ERR);
    return {.forged = true};
  }
  Outcome outcome{.victim = {point_of(completion), bench_.checker.subject(state.qp)}};
  const Victim& victim = outcome.victim;
  injector_.visit(victim);
  injector_.passed(victim.point);
  const Strikes strikes =
      injector_.triggers().match(victim.point, victim.subject.label, [&](const auto& action) {
        const auto* become = std::get_if<faults::BecomeStatus>(&action);
        return become != nullptr ? can_end_in(become->status, victim.point, state.qp) : !is_raise(action);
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
  if (state != nullptr && state->qp->send_cq == cq) settle_sends(*state, completion, backlog);
  if (completion.wr_id == marker_wr_id) return;
  if (state == nullptr) return backlog.push_back({completion});

  const Outcome outcome = judge(completion, *state, aftermath);
  Waiting& waiting = backlog.emplace_back(Waiting{completion, outcome.forged});
  for (faults::ArmedFault* strike : outcome.delays) {
    waiting.gates.push_back(injector_.hold_back(*strike, outcome.victim, [this, cq] { gate_opened(cq); }));
  }
}

// A send's completion says that the unsignalled ones before it are done too. If the QP is to have failed
// by then, they need flushes of their own, which the provider will not give.
void Completions::settle_sends(QpState& state, const ibv_wc& completion, Backlog& backlog) {
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (succeeded && point_of(completion).queue() != Point::Queue::send) return;
  auto& sends = state.sends;
  const auto own = std::ranges::find_if(sends, [&](const PostedSend& send) {
    return send.signalled || (!succeeded && send.wr_id == completion.wr_id);
  });
  if (own == sends.end() || own->wr_id != completion.wr_id) return;
  for (auto silent = sends.begin(); state.failed && silent != own; ++silent) {
    backlog.push_back({error_completion(silent->wr_id, completion.qp_num, IBV_WC_WR_FLUSH_ERR), true});
  }
  sends.erase(sends.begin(), own + 1);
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
  if (raiser_.armed()) raiser_.strike(aftermath.victim, aftermath.qp, nullptr);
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
  if (found != backlogs_.end() && !found->second.empty() && all_open(found->second.front().gates)) {
    cq_events_.announce(cq);
  }
}

void Completions::retire(const ibv_qp* qp) {
  for (ibv_cq* cq : {qp->send_cq, qp->recv_cq}) {
    const auto found = backlogs_.find(cq);
    if (found == backlogs_.end()) continue;
    const auto purged = std::erase_if(
        found->second, [&](const Waiting& each) { return each.completion.qp_num == qp->qp_num; });
    if (purged > 0) gate_opened(cq);
  }
}

}  // namespace verbstorm::interpose
