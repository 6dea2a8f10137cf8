// Nothing counts the requests that use an MR, an address handle or a QP, so destroying it under them
// succeeds.

#include "sim/checks/requests.hpp"
#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

// Calls `found` for each request that may yet run, on the QPs of the subject's PD.
template <typename Found>
void for_each_request(Inspection& inspection, Found found) {
  Object* pd = inspection.subject().parent(Parent::pd);
  constexpr std::uint32_t usual_links = 2;  // The ledger's and this call's; each request holds another.
  if (pd == nullptr || inspection.subject().links <= usual_links) return;
  for (Object* object : pd->as<Domain>().queue_pairs) {
    auto& qp = object->as<QueuePair>();
    if (qp.failed || (qp.id && qp.id->as<CmId>().peer_disconnected)) continue;
    for (WorkQueue* queue : {&qp.sends, &qp.receives}) {
      for (std::uint32_t index = 0; index < queue->size(); ++index) found(*object, (*queue)[index]);
    }
  }
}

void deregistering(Inspection& inspection) {
  const Object& mr = inspection.subject();
  for_each_request(inspection, [&](Object& qp, const Request& request) {
    if (request.mr != &mr || !request.signalled) return;
    inspection.warn("mr-has-work", {&mr, &qp},
                    "ibv_dereg_mr was given {} while a request on {} still uses it", mr, qp);
  });
}

void destroying_address_handle(Inspection& inspection) {
  const Object& ah = inspection.subject();
  const Object* signalled_on = nullptr;
  const Object* unconfirmed_on = nullptr;
  for_each_request(inspection, [&](Object& qp, const Request& request) {
    if (request.ah != &ah) return;
    if (request.signalled) signalled_on = &qp;
    // A reply is proof enough that an unsignalled send has left.
    if (request.receives_before == qp.as<QueuePair>().receives_completed) unconfirmed_on = &qp;
  });
  if (signalled_on != nullptr) {
    inspection.error("ah-has-work", {&ah, signalled_on},
                     "ibv_destroy_ah was given {} before its send on {} completed", ah, *signalled_on);
  } else if (unconfirmed_on != nullptr) {
    inspection.warn("ah-has-work", {&ah, unconfirmed_on},
                    "ibv_destroy_ah was given {}, and nothing shows that its unsignalled send on {} has left",
                    ah, *unconfirmed_on);
  }
}

void note_undrained(Object* object) {
  if (object == nullptr || object->dead()) return;
  auto& qp = object->as<QueuePair>();
  if (completions_due(qp.sends) > 0)
    object->parent(Parent::send_cq)->as<CompletionQueue>().undrained = object->ref;
  if (qp.receives.size() > 0) object->parent(Parent::recv_cq)->as<CompletionQueue>().undrained = object->ref;
}

// What becomes of those completions depends on the device, which matters only if the CQ is polled again.
void polling(Inspection& inspection) {
  const Object& cq = inspection.subject();
  if (const ObjectRef qp = std::exchange(inspection.subject().as<CompletionQueue>().undrained, {}))
      [[unlikely]] {
    inspection.warn(
        "qp-not-drained", {&cq},
        "{} is polled after {} was destroyed with work outstanding: its completions may be lost or stale", cq,
        to_string(qp));
  }
}

}  // namespace

void outstanding_work(Table& table) {
  table.before({Op::ibv_dereg_mr}, deregistering);
  table.before({Op::ibv_destroy_ah}, destroying_address_handle);
  table.before({Op::ibv_destroy_qp}, [](Inspection& inspection) { note_undrained(&inspection.subject()); });
  table.before({Op::rdma_destroy_qp, Op::rdma_destroy_ep},
               [](Inspection& inspection) { note_undrained(inspection.subject().as<CmId>().qp.get()); });
  table.before({Op::ibv_poll_cq}, polling);
}

}  // namespace verbstorm::checks::rules
