// A CQ has room for every completion that can be waiting in it.

#include <cerrno>

#include "sim/checks/arguments.hpp"
#include "sim/checks/requests.hpp"
#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

void report_overrun(Visit& visit, Object& cq) {
  visit.error("cq-overrun", {&cq}, "{} overran: it has room for {} completions, and more were waiting", cq,
              cq.as<CompletionQueue>().capacity);
}

void async_event_fetched(Visit& visit) {
  const Handle element = handle_returned(visit.call);
  if (element.kind != ObjectKind::cq || visit.call.injected) return;
  if (Object* cq = visit.books.ledger.find_live(element.kind, element.address)) report_overrun(visit, *cq);
}

// A flush completes every request at once, signalled or not. Only a quick poller could keep up.
void flushing(Visit& visit, Object* object) {
  if (object == nullptr || object->dead()) return;
  auto& qp = object->as<QueuePair>();
  for (const Parent which : {Parent::send_cq, Parent::recv_cq}) {
    Object* cq = object->parent(which);
    if (cq == nullptr || qp.failed) continue;
    const std::uint32_t due = (cq == object->parent(Parent::send_cq) ? completions_due(qp.sends) : 0) +
                              (cq == object->parent(Parent::recv_cq) ? qp.receives.size() : 0);
    const int capacity = cq->as<CompletionQueue>().capacity;
    if (due > static_cast<std::uint32_t>(capacity)) {
      visit.warn("cq-too-small", {cq, object}, "{} flushes {} requests of {} into {}, which has room for {}",
                 visit.call.op, due, *object, *cq, capacity);
    }
  }
}

}  // namespace

void cq_overrun(Table& table) {
  table.after({Op::ibv_get_async_event}, async_event_fetched);
  table.after({Op::ibv_poll_cq}, [](Visit& visit) {
    if (visit.refused_with(EOVERFLOW)) report_overrun(visit, visit.subject());
  });
  table.before({Op::rdma_disconnect},
               [](Visit& visit) { flushing(visit, visit.subject().as<CmId>().qp.get()); });
  table.before({Op::ibv_modify_qp}, [](Visit& visit) {
    const auto& [qp, attributes, mask] = visit.call.args<Op::ibv_modify_qp>();
    if ((mask & IBV_QP_STATE) != 0 && attributes->qp_state == IBV_QPS_ERR) flushing(visit, &visit.subject());
  });
}

}  // namespace verbstorm::checks::rules
