// Habits that correct programs have too, and that are worth a word only once something has stalled.

#include <algorithm>

#include "sim/checks/arguments.hpp"
#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

void cq_event_fetched(Inspection& inspection) {
  if (Object* cq =
          inspection.records.ledger.find_live(ObjectKind::cq, handle_returned(inspection.call).address)) {
    cq->as<CompletionQueue>().armed = false;
  }
}

void explain_unarmed(Records& records, std::vector<std::string>& lines) {
  for (const OpenCall& open : records.open_calls) {
    if (open.op != Op::ibv_get_cq_event) continue;
    const std::vector<Object*> cqs = records.ledger.children(*open.subject);
    if (cqs.empty() || std::ranges::any_of(cqs, [](Object* cq) { return cq->as<CompletionQueue>().armed; }))
      continue;
    lines.push_back(fmt::format("{} waits in ibv_get_cq_event, but nobody has armed {} since its last event",
                                records.who(open.task), list(cqs)));
  }
}

void explain_unflushed(Records& records, std::vector<std::string>& lines) {
  for (Object* id : records.ledger.live()) {
    if (id->ref.kind != ObjectKind::id) continue;
    const auto& state = id->as<CmId>();
    if (!state.peer_disconnected || state.disconnected || !state.qp) continue;
    const auto& qp = state.qp->as<QueuePair>();
    if (qp.failed || qp.sends.size() + qp.receives.size() == 0) continue;
    lines.push_back(fmt::format(
        "{} got DISCONNECTED, but {} will not flush until rdma_disconnect is called on it", *id, *state.qp));
  }
}

void completed(Inspection& inspection, Object& qp, const ibv_wc& completion, const Request* /*send*/) {
  if (completion.status != IBV_WC_RNR_RETRY_EXC_ERR || inspection.call.injected) return;
  inspection.warn("receiver-not-ready", {&qp}, "a send on {} failed because the peer had no receive posted",
                  qp);
}

}  // namespace

void stalls(Table& table) {
  table.before({Op::ibv_req_notify_cq},
               [](Inspection& inspection) { inspection.subject().as<CompletionQueue>().armed = true; });
  table.after({Op::ibv_get_cq_event}, cq_event_fetched);
  table.on_completion.push_back(completed);
  table.on_hang.push_back(explain_unarmed);
  table.on_hang.push_back(explain_unflushed);
}

}  // namespace verbstorm::checks::rules
