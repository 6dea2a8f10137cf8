#include "sim/checks/arguments.hpp"
#include "sim/checks/requests.hpp"
#include "sim/checks/tracking.hpp"

namespace verbstorm::checks {
namespace {

// Requests go in before the post, since another thread may poll their completions before it returns.
bool begin_post(WorkQueue& queue) {
  // Of two posts at once, either may reach the device first.
  if (std::exchange(queue.posting, true)) queue.lose_track();
  return queue.tracked;
}

template <typename WorkRequest>
void end_post(Inspection& inspection, WorkQueue& queue, const WorkRequest* first, WorkRequest* const* bad) {
  queue.posting = false;
  if (inspection.call.error == 0) return;
  if (bad == nullptr) return queue.lose_track();
  std::uint32_t posted = 0;
  const WorkRequest* request = first;
  for (; request != nullptr && request != *bad; request = request->next) ++posted;
  // When rxe's doorbell fails, the requests are in the ring and none is named.
  if (request == nullptr) return queue.lose_track();
  for (; posted < inspection.open.requests && queue.size() > 0; ++posted) queue.pop_newest();
}

void note_window(Ledger& ledger, const ibv_send_wr& request) {
  if (Object* mw = ledger.find_live(ObjectKind::mw, request.bind_mw.mw)) {
    mw->set_parent(Parent::mr, ledger.find_live(ObjectKind::mr, request.bind_mw.bind_info.mr));
  }
}

void posting_sends(Inspection& inspection) {
  Object& object = inspection.subject();
  auto& qp = object.as<QueuePair>();
  Ledger& ledger = inspection.records.ledger;
  const bool tracked = begin_post(qp.sends);
  for (const auto* wr = std::get<1>(inspection.call.args<Op::ibv_post_send>()); wr != nullptr;
       wr = wr->next) {
    if (wr->opcode == IBV_WR_BIND_MW) note_window(ledger, *wr);
    if (!tracked) continue;
    Request& request = qp.sends.push();
    request.id = wr->wr_id;
    request.signalled = qp.signal_all || (wr->send_flags & IBV_SEND_SIGNALED) != 0;
    request.receives_before = qp.receives_completed;
    if (uses_keys(*wr) && wr->num_sge > 0) request.mr = region_of(ledger, object, wr->sg_list[0].lkey);
    if (qp.type == IBV_QPT_UD) request.ah = ledger.find(ObjectKind::ah, wr->wr.ud.ah);
    ++inspection.open.requests;
  }
}

void posting_receives(Inspection& inspection) {
  Object& object = inspection.subject();
  auto& qp = object.as<QueuePair>();
  if (!begin_post(qp.receives)) return;
  for (const auto* wr = std::get<1>(inspection.call.args<Op::ibv_post_recv>()); wr != nullptr;
       wr = wr->next) {
    Request& request = qp.receives.push();
    request.id = wr->wr_id;
    request.signalled = true;
    ++inspection.open.requests;
    if (wr->num_sge <= 0) continue;
    request.mr = region_of(inspection.records.ledger, object, wr->sg_list[0].lkey);
    qp.last_receive_start = wr->sg_list[0].addr;
    qp.last_receive_end = wr->sg_list[0].addr + wr->sg_list[0].length;
  }
}

// A send's completion retires the unsignalled requests before it. Returns how many, itself included; 0 if
// it names none. Only a failed request completes without being signalled.
std::uint32_t requests_retired(WorkQueue& sends, const ibv_wc& completion) {
  const bool failed = completion.status != IBV_WC_SUCCESS;
  for (std::uint32_t index = 0; index < sends.size(); ++index) {
    const Request& request = sends[index];
    if (request.id == completion.wr_id && (request.signalled || failed)) return index + 1;
    if (request.signalled) break;
  }
  return 0;
}

bool is_receive(const Object& cq, Object& qp, const ibv_wc& completion) {
  if (completion.status == IBV_WC_SUCCESS) return (completion.opcode & IBV_WC_RECV) != 0;
  // The opcode of a failed completion means nothing.
  if (qp.parent(Parent::send_cq) != qp.parent(Parent::recv_cq)) return qp.parent(Parent::recv_cq) == &cq;
  auto& state = qp.as<QueuePair>();
  if (state.receives.size() > 0 && state.receives[0].id == completion.wr_id) return true;
  return !state.receives.tracked && requests_retired(state.sends, completion) == 0;
}

void retire(Inspection& inspection, Object& object, const ibv_wc& completion) {
  auto& qp = object.as<QueuePair>();
  const bool receive = is_receive(inspection.subject(), object, completion);
  WorkQueue& queue = receive ? qp.receives : qp.sends;
  const std::uint32_t count = requests_retired(queue, completion);
  const bool success = completion.status == IBV_WC_SUCCESS;
  const Request* send = count > 0 && success && !receive ? &queue[count - 1] : nullptr;
  if (send != nullptr ? send->length > 0 : !success) {
    for (const auto rule : table().on_completion) rule(inspection, object, completion, send);
  }
  if (!success) qp.failed = true;
  if (receive) ++qp.receives_completed;
  if (count == 0) queue.lose_track();
  for (std::uint32_t index = 0; index < count; ++index) queue.pop_oldest();
}

void polled(Inspection& inspection) {
  if (inspection.call.error != 0) return;
  const ibv_wc* completions = std::get<2>(inspection.call.args<Op::ibv_poll_cq>());
  for (int index = 0; index < inspection.call.result<Op::ibv_poll_cq>(); ++index) {
    const ibv_wc& completion = completions[index];
    if (Object* qp = inspection.records.ledger.queue_pair(inspection.subject(), completion.qp_num)) {
      retire(inspection, *qp, completion);
    }
  }
}

// An extended CQ tells only the fields that its maker asked for, so its completions are not followed.
void polling_unseen(Inspection& inspection) {
  if (std::exchange(inspection.subject().as<CompletionQueue>().opaque, true)) return;
  for (Object* child : inspection.records.ledger.children(inspection.subject())) {
    if (child->ref.kind != ObjectKind::qp) continue;
    child->as<QueuePair>().sends.lose_track();
    child->as<QueuePair>().receives.lose_track();
  }
}

void async_event_fetched(Inspection& inspection) {
  const Handle element = handle_returned(inspection.call);
  if (element.kind != ObjectKind::qp) return;
  const ibv_event_type type = std::get<1>(inspection.call.args<Op::ibv_get_async_event>())->event_type;
  Object* qp = inspection.records.ledger.find_live(element.kind, element.address);
  if (qp != nullptr && (type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
                        type == IBV_EVENT_QP_ACCESS_ERR || type == IBV_EVENT_QP_LAST_WQE_REACHED)) {
    qp->as<QueuePair>().failed = true;
  }
}

}  // namespace

void track_work(Table& table) {
  table.track_before({Op::ibv_post_send}, posting_sends);
  table.track_after({Op::ibv_post_send}, [](Inspection& inspection) {
    const auto& [qp, first, bad] = inspection.call.args<Op::ibv_post_send>();
    end_post(inspection, inspection.subject().as<QueuePair>().sends, first, bad);
  });
  table.track_before({Op::ibv_post_recv}, posting_receives);
  table.track_after({Op::ibv_post_recv}, [](Inspection& inspection) {
    const auto& [qp, first, bad] = inspection.call.args<Op::ibv_post_recv>();
    end_post(inspection, inspection.subject().as<QueuePair>().receives, first, bad);
  });
  table.track_after({Op::ibv_poll_cq}, polled);
  table.track_before({Op::ibv_start_poll}, polling_unseen);
  table.track_before({Op::ibv_wr_start, Op::ibv_bind_mw},
                     [](Inspection& inspection) { inspection.subject().as<QueuePair>().sends.lose_track(); });
  table.track_after({Op::ibv_get_async_event}, async_event_fetched);
}

}  // namespace verbstorm::checks
