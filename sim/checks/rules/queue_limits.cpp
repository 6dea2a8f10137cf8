// Work stays within the capacities that the QP was given. On hardware a slot is free again only once a
// completion at or after it has been polled; rxe and siw are kinder, and hide the mistake.

#include <cerrno>

#include "sim/checks/requests.hpp"
#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

template <typename WorkRequest>
void check_entry_count(Inspection& inspection, const WorkRequest& request, const WorkQueue& queue) {
  if (static_cast<std::uint32_t>(request.num_sge) > queue.max_sge) {
    inspection.overstep("request-too-large", {&inspection.subject()},
                        "{} on {} has {} scatter entries; the QP allows {}", inspection.call.op,
                        inspection.subject(), request.num_sge, queue.max_sge);
  }
}

void check_inline(Inspection& inspection, const ibv_send_wr& request, const QueuePair& qp) {
  std::uint64_t bytes = 0;
  for (int index = 0; index < request.num_sge; ++index) bytes += request.sg_list[index].length;
  if (bytes > qp.max_inline) {
    inspection.overstep("request-too-large", {&inspection.subject()},
                        "ibv_post_send on {} has {} bytes inline; the QP allows {}", inspection.subject(),
                        bytes, qp.max_inline);
  }
}

[[gnu::cold]] void report_overrun(Inspection& inspection, WorkQueue& queue, std::uint32_t added,
                                  const char* what) {
  const Object& qp = inspection.subject();
  if (queue.size() >= queue.capacity && queue.size() > 0 && completions_due(queue) == 0) {
    inspection.overstep(
        "sends-never-signalled", {&qp},
        "ibv_post_send on {}, whose {} slots all hold unsignalled sends: no completion can free one", qp,
        queue.capacity);
  } else {
    inspection.overstep("queue-overrun", {&qp},
                        "{} adds {} to {} outstanding {} on {}, which has room for {}", inspection.call.op,
                        added, queue.size(), what, qp, queue.capacity);
  }
  queue.lose_track();  // Or a queue that the device keeps emptying would grow here without end.
}

void check_send_limits(Inspection& inspection) {
  auto& qp = inspection.subject().as<QueuePair>();
  if (!qp.described) return;
  std::uint32_t added = 0;
  for (const auto* wr = std::get<1>(inspection.call.args<Op::ibv_post_send>()); wr != nullptr;
       wr = wr->next) {
    ++added;
    if (is_inline(*wr)) {
      check_inline(inspection, *wr, qp);
    } else if (uses_keys(*wr)) {
      check_entry_count(inspection, *wr, qp.sends);
    }
  }
  if (!qp.sends.tracked || qp.sends.size() + added <= qp.sends.capacity) return;
  // Failed completions do not say which queue they are from, so the counts are then not sure.
  if (qp.failed) return qp.sends.lose_track();
  report_overrun(inspection, qp.sends, added, "sends");
}

void check_receive_limits(Inspection& inspection) {
  auto& qp = inspection.subject().as<QueuePair>();
  if (!qp.described || inspection.subject().parent(Parent::srq) != nullptr) return;
  std::uint32_t added = 0;
  for (const auto* wr = std::get<1>(inspection.call.args<Op::ibv_post_recv>()); wr != nullptr;
       wr = wr->next) {
    ++added;
    check_entry_count(inspection, *wr, qp.receives);
  }
  if (!qp.receives.tracked || qp.receives.size() + added <= qp.receives.capacity) return;
  if (qp.failed) return qp.receives.lose_track();
  report_overrun(inspection, qp.receives, added, "receives");
}

// Where the requests were not counted, the provider's word will do.
void provider_full(Inspection& inspection) {
  if (!inspection.refused_with(ENOMEM) && !inspection.refused_with(ENOSPC)) return;
  inspection.refusal("queue-overrun", {&inspection.subject()}, "{} found {} full", inspection.call.op,
                     inspection.subject());
}

// A device may give more than ibv_create_qp said: siw rounds each queue up, and admits it only here.
void queried(Inspection& inspection) {
  const auto& [handle, attributes, mask, initial] = inspection.call.args<Op::ibv_query_qp>();
  auto& qp = inspection.subject().as<QueuePair>();
  if (inspection.call.error != 0 || (mask & IBV_QP_CAP) == 0 || !qp.described) return;
  for (const ibv_qp_cap& cap : {attributes->cap, initial->cap}) {
    qp.sends.capacity = std::max(qp.sends.capacity, cap.max_send_wr);
    qp.sends.max_sge = std::max(qp.sends.max_sge, cap.max_send_sge);
    qp.receives.capacity = std::max(qp.receives.capacity, cap.max_recv_wr);
    qp.receives.max_sge = std::max(qp.receives.max_sge, cap.max_recv_sge);
    qp.max_inline = std::max(qp.max_inline, cap.max_inline_data);
  }
}

}  // namespace

void queue_limits(Table& table) {
  table.before({Op::ibv_post_send}, check_send_limits);
  table.before({Op::ibv_post_recv}, check_receive_limits);
  table.after({Op::ibv_post_send, Op::ibv_post_recv}, [](Inspection& inspection) {
    if (inspection.call.error != 0) inspection.retract_oversteps();
  });
  table.after({Op::ibv_query_qp}, queried);
  table.after({Op::ibv_post_srq_recv, Op::ibv_wr_complete}, provider_full);
}

}  // namespace verbstorm::checks::rules
