#include "sim/interpose/tracer.hpp"

#include <cerrno>

#include "sim/core/events.hpp"
#include "sim/interpose/describe.hpp"

namespace verbstorm::interpose {
namespace {

enum class TracedWhen : std::uint8_t { on_entry, on_return, as_fetched, only_failure };

TracedWhen moment(Op op) {
  switch (op) {
    case Op::ibv_open_device:
    case Op::ibv_import_device:
    case Op::ibv_alloc_pd:
    case Op::ibv_reg_mr:
    case Op::ibv_reg_mr_iova:
    case Op::ibv_reg_mr_iova2:
    case Op::ibv_reg_dmabuf_mr:
    case Op::ibv_alloc_mw:
    case Op::ibv_create_comp_channel:
    case Op::ibv_create_cq:
    case Op::ibv_create_cq_ex:
    case Op::ibv_create_srq:
    case Op::ibv_create_srq_ex:
    case Op::ibv_create_qp:
    case Op::ibv_create_qp_ex:
    case Op::ibv_create_ah:
    case Op::ibv_create_ah_from_wc:
    case Op::rdma_create_event_channel:
    case Op::rdma_create_id:
    case Op::rdma_create_ep:
    case Op::rdma_create_qp:
    case Op::rdma_create_qp_ex:
    case Op::rdma_create_srq:
    case Op::rdma_create_srq_ex:
    case Op::rdma_get_request:
      return TracedWhen::on_return;
    case Op::rdma_get_cm_event:
    case Op::ibv_get_async_event:
    case Op::ibv_get_cq_event:
    case Op::ibv_poll_cq:
    case Op::ibv_start_poll:
    case Op::ibv_next_poll:
      return TracedWhen::as_fetched;
    case Op::ibv_get_device_name:
    case Op::ibv_get_device_guid:
    case Op::ibv_get_device_index:
    case Op::ibv_query_gid_type:
    case Op::ibv_qp_to_qp_ex:
    case Op::ibv_end_poll:
    case Op::ibv_wr_start:
      return TracedWhen::only_failure;
    default:
      return TracedWhen::on_entry;
  }
}

}  // namespace

ibv_wc current_completion(ibv_cq_ex* cq) {
  ibv_wc completion{.wr_id = cq->wr_id, .status = cq->status};
  if (cq->status == IBV_WC_SUCCESS) completion.opcode = ibv_wc_read_opcode(cq);
  if (cq->read_qp_num != nullptr) completion.qp_num = ibv_wc_read_qp_num(cq);
  return completion;
}

faults::Point point_of(const ibv_wc& completion) {
  using Queue = faults::Point::Queue;
  return faults::Point::completion((completion.opcode & IBV_WC_RECV) != 0 ? Queue::receive : Queue::send);
}

void Tracer::enter(Entry& entry) {
  if (!entry.call.nested && !entry.recorded && moment(entry.call.op) == TracedWhen::on_entry)
    record_call(entry);
}

void Tracer::leave(Entry& entry) {
  const Call& call = entry.call;
  const TracedWhen when = moment(call.op);
  if (when == TracedWhen::as_fetched && call.error == 0) {
    record_fetched(entry);
  } else if (call.nested || (call.error != 0 && call.injected)) {
    return;  // An injected failure has the fault's own line.
  } else if (call.error != 0) {
    const bool empty = when == TracedWhen::as_fetched && (call.error == EAGAIN || call.error == ENOENT);
    if (!empty) record_call(entry);
  } else if (when == TracedWhen::on_return && !entry.recorded) {
    record_call(entry);
  }
}

bool Tracer::admit(bool data) {
  if (!data) resume_data_lines();
  if (data && data_lines_left_ == 0) return false;
  if (data) --data_lines_left_;
  return true;
}

void Tracer::record_call(Entry& entry) {
  const Call& call = entry.call;
  if (!admit(is_data_path(call.op))) return;
  entry.recorded = true;
  const auto digest = entry.subject.object.key() << 20 |
                      std::uint64_t{static_cast<std::uint8_t>(call.op)} << 12 |
                      static_cast<std::uint64_t>(call.error);
  recorder_.record(digest, [&] { return describe_call(call, bench_->checker); });
}

void Tracer::record_fetched(Entry& entry) {
  const Call& call = entry.call;
  checks::Checker& checker = bench_->checker;
  if (call.op == Op::ibv_poll_cq) {
    const auto& [cq, capacity, completions] = call.args<Op::ibv_poll_cq>();
    for (int index = 0; index < call.result<Op::ibv_poll_cq>(); ++index) {
      record_completion(cq, entry.subject.object, completions[index]);
    }
  } else if (call.op == Op::rdma_get_cm_event) {
    const rdma_cm_event& event = **std::get<1>(call.args<Op::rdma_get_cm_event>());
    const checks::Subject id = checker.subject(event.id);
    resume_data_lines();
    recorder_.record(mix(id.object.key(), event.event), [&] { return describe_event(event, checker); });
    if (bench_->watcher != nullptr) {
      bench_->watcher->delivered(faults::Point::event(event.event), id.label, event.status == 0);
    }
  } else if (call.op == Op::ibv_get_async_event) {
    const auto& [context, event] = call.args<Op::ibv_get_async_event>();
    const void* element = element_of(*event);
    const ObjectRef object = element != nullptr ? checker.subject(element).object : entry.subject.object;
    recorder_.record(mix(object.key(), event->event_type),
                     [&, fetched = event] { return describe_event(*fetched, object); });
  } else if (call.op == Op::ibv_get_cq_event) {
    record_call(entry);
  } else {
    ibv_cq_ex* cq = call.op == Op::ibv_start_poll ? std::get<0>(call.args<Op::ibv_start_poll>())
                                                  : std::get<0>(call.args<Op::ibv_next_poll>());
    record_completion(ibv_cq_ex_to_cq(cq), entry.subject.object, current_completion(cq));
  }
}

void Tracer::record_completion(const ibv_cq* cq, ObjectRef cq_name, const ibv_wc& completion) {
  checks::Checker& checker = bench_->checker;
  const auto owner = [&] {
    const ibv_qp* qp = checker.queue_pair(cq, completion.qp_num);
    return qp != nullptr ? checker.subject(qp) : checks::Subject{{}, checker.subject(cq).label};
  };
  const bool ok = completion.status == IBV_WC_SUCCESS;
  if (bench_->watcher != nullptr) bench_->watcher->delivered(point_of(completion), owner().label, ok);
  if (!admit(true)) return;
  const std::uint64_t outcome = ok ? 256U + completion.opcode : unsigned{completion.status};
  recorder_.record(cq_name.key() << 20 | outcome,
                   [&] { return describe_completion(completion, owner().object, cq_name); });
}

void Tracer::add(const TraceLine& line) {
  recorder_.record(0, [&] { return line; });
}

void Tracer::add(const Finding& finding) {
  if (checked_ != nullptr && !checked_->recorded && !checked_->call.nested) {
    resume_data_lines();
    record_call(*checked_);
  }
  recorder_.report(finding);
}

void Tracer::reached(std::string_view category, std::string_view what) {
  recorder_.journal().reached(category, what);
}

}  // namespace verbstorm::interpose
