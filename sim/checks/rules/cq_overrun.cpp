// A CQ has room for every completion that can be waiting in it.

#include <cerrno>

#include "sim/checks/arguments.hpp"
#include "sim/checks/requests.hpp"
#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

void report_overrun(Inspection& inspection, Object& cq) {
  inspection.error("cq-overrun", {&cq}, "{} overran: it has room for {} completions, and more were waiting",
                   cq, cq.as<CompletionQueue>().capacity);
}

void async_event_fetched(Inspection& inspection) {
  const Handle element = handle_returned(inspection.call);
  if (element.kind != ObjectKind::cq || inspection.call.injected) return;
  if (Object* cq = inspection.records.ledger.find_live(element.kind, element.address))
    report_overrun(inspection, *cq);
}

// A flush completes every request at once, signalled or not. Only a quick poller could keep up.
void flushing(Inspection& inspection, Object* object) {
  if (object == nullptr || object->dead()) return;
  auto& qp = object->as<QueuePair>();
  for (const Parent which : {Parent::send_cq, Parent::recv_cq}) {
    Object* cq = object->parent(which);
    if (cq == nullptr || qp.failed) continue;
    const std::uint32_t due = (cq == object->parent(Parent::send_cq) ? completions_due(qp.sends) : 0) +
                              (cq == object->parent(Parent::recv_cq) ? qp.receives.size() : 0);
    const int capacity = cq->as<CompletionQueue>().capacity;
    if (due > static_cast<std::uint32_t>(capacity)) {
      inspection.warn("cq-too-small", {cq, object},
                      "{} flushes {} requests of {} into {}, which has room for {}", inspection.call.op, due,
                      *object, *cq, capacity);
    }
  }
}

}  // namespace

void cq_overrun(Table& table) {
  table.after({Op::ibv_get_async_event}, async_event_fetched);
  table.after({Op::ibv_poll_cq}, [](Inspection& inspection) {
    if (inspection.refused_with(EOVERFLOW)) report_overrun(inspection, inspection.subject());
  });
  table.before({Op::rdma_disconnect}, [](Inspection& inspection) {
    flushing(inspection, inspection.subject().as<CmId>().qp.get());
  });
  table.before({Op::ibv_modify_qp}, [](Inspection& inspection) {
    const auto& [qp, attributes, mask] = inspection.call.args<Op::ibv_modify_qp>();
    if ((mask & IBV_QP_STATE) != 0 && attributes->qp_state == IBV_QPS_ERR)
      flushing(inspection, &inspection.subject());
  });
}

}  // namespace verbstorm::checks::rules
