#include <algorithm>
#include <cerrno>

#include "sim/checks/arguments.hpp"
#include "sim/checks/labels.hpp"
#include "sim/checks/rebirth.hpp"
#include "sim/checks/tracking.hpp"

namespace verbstorm::checks {
namespace {

template <typename Handle>
const Handle& read(const Object& object) {
  return *static_cast<const Handle*>(object.handle);
}

void describe_queue_pair(Ledger& ledger, Object& object) {
  const auto& qp = read<ibv_qp>(object);
  object.set_parent(Parent::context, ledger.find_live(ObjectKind::context, qp.context));
  object.set_parent(Parent::pd, ledger.find_live(ObjectKind::pd, qp.pd));
  object.set_parent(Parent::send_cq, ledger.find_live(ObjectKind::cq, qp.send_cq));
  object.set_parent(Parent::recv_cq, ledger.find_live(ObjectKind::cq, qp.recv_cq));
  object.set_parent(Parent::srq, ledger.find_live(ObjectKind::srq, qp.srq));
  auto& state = object.as<QueuePair>();
  state.type = qp.qp_type;
  state.number = qp.qp_num;
  // On iWARP the kernel moves even a QP that the program made itself.
  Object* context = object.parent(Parent::context);
  state.managed = context == nullptr || context->as<Device>().iwarp;
  ledger.index_queue_pair(object);
}

template <typename Handle>
void describe_child_of_pd(Ledger& ledger, Object& object) {
  object.set_parent(Parent::context, ledger.find_live(ObjectKind::context, read<Handle>(object).context));
  object.set_parent(Parent::pd, ledger.find_live(ObjectKind::pd, read<Handle>(object).pd));
}

Object* created(Inspection& inspection) {
  const Handle handle = handle_returned(inspection.call);
  if (handle.address == nullptr) return nullptr;
  const std::uint64_t before = inspection.records.ledger.serial();
  Object& object = record_made(inspection, handle.kind, handle.address);
  if (object.serial > before) describe(inspection, object);
  return &object;
}

template <Op op>
void qp_created(Inspection& inspection) {
  const auto* attributes = std::get<1>(inspection.call.args<op>());
  if (Object* qp = created(inspection)) describe_queues(*qp, attributes->cap, attributes->sq_sig_all != 0);
}

template <Op op>
void mr_registered(Inspection& inspection) {
  Object* mr = created(inspection);
  if (mr == nullptr) return;
  const auto& arguments = inspection.call.args<op>();
  auto& region = mr->as<Region>();
  region.address = reinterpret_cast<std::uintptr_t>(std::get<1>(arguments));
  region.length = std::get<2>(arguments);
  if constexpr (op == Op::ibv_reg_mr) {
    region.access = static_cast<unsigned>(std::get<3>(arguments));
    region.start = (region.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : region.address;
  } else {
    region.access = static_cast<unsigned>(std::get<4>(arguments));
    region.start = (region.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : std::get<3>(arguments);
  }
}

void dmabuf_registered(Inspection& inspection) {
  const auto& [pd, offset, length, iova, descriptor, access] = inspection.call.args<Op::ibv_reg_dmabuf_mr>();
  Object* mr = created(inspection);
  if (mr == nullptr) return;
  auto& region = mr->as<Region>();
  region = {.key = region.key,
            .access = static_cast<unsigned>(access),
            .start = iova,
            .length = length,
            .in_memory = false};
}

// Another process made it, and may destroy it, so nothing is known but that it is not what was here before.
void imported(Inspection& inspection) {
  const Handle handle = handle_returned(inspection.call);
  if (handle.address != nullptr) inspection.records.ledger.forget(handle.kind, handle.address);
}

void mr_changed(Inspection& inspection) {
  Object& mr = inspection.subject();
  if (inspection.call.error != 0 || mr.life != Life::alive) return;
  const auto& [handle, flags, pd, address, length, access] = inspection.call.args<Op::ibv_rereg_mr>();
  inspection.records.ledger.unindex_region(mr);
  auto& region = mr.as<Region>();
  if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
    region.start = region.address = reinterpret_cast<std::uintptr_t>(address);
    region.length = length;
  }
  if ((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) region.access = static_cast<unsigned>(access);
  describe(inspection, mr);
}

void device_queried(Inspection& inspection) {
  if (inspection.call.error != 0) return;
  const ibv_device_attr* attributes = std::get<1>(inspection.call.args<Op::ibv_query_device>());
  auto& device = inspection.subject().as<Device>();
  device.max_responder_resources = attributes->max_qp_rd_atom;
  device.max_initiator_depth = attributes->max_qp_init_rd_atom;
}

void qp_being_modified(Inspection& inspection) {
  const auto& [qp, attributes, mask] = inspection.call.args<Op::ibv_modify_qp>();
  // Even if the call then fails: the program has stopped expecting its requests to succeed.
  if ((mask & IBV_QP_STATE) != 0 && attributes->qp_state == IBV_QPS_ERR) {
    inspection.subject().as<QueuePair>().failed = true;
  }
}

void qp_modified(Inspection& inspection) {
  const auto& [qp, attributes, mask] = inspection.call.args<Op::ibv_modify_qp>();
  if (inspection.call.error != 0) return;
  auto& state = inspection.subject().as<QueuePair>();
  if ((mask & IBV_QP_CAP) != 0) state.described = false;
  if ((mask & IBV_QP_STATE) != 0) state.state = attributes->qp_state;
  const bool reset = (mask & IBV_QP_STATE) != 0 && state.state == IBV_QPS_RESET;
  if (reset) state.failed = false;
  // Whether completions outlive a reset depends on the device.
  for (WorkQueue* queue : {&state.sends, &state.receives}) {
    if (!state.described || (reset && queue->size() > 0)) queue->lose_track();
  }
}

void being_destroyed(Inspection& inspection) {
  Object& object = inspection.subject();
  if (object.life != Life::alive) return;
  object.destroyed = inspection.call_record();
  // The kernel refuses to destroy these while they are in use, so their users may go on meanwhile.
  constexpr std::array counted{ObjectKind::pd, ObjectKind::cq, ObjectKind::comp_channel, ObjectKind::srq,
                               ObjectKind::mr};
  if (object.children == 0 || std::ranges::count(counted, object.ref.kind) == 0)
    object.life = Life::being_destroyed;
}

void destroyed(Inspection& inspection) {
  Object& object = inspection.subject();
  if (object.dead()) return;
  if (inspection.call.error == 0) {
    note_wiping(inspection.records, object);
    return inspection.records.ledger.retire(object, inspection.call_record());
  }
  object.life = Life::alive;
  object.destroyed.stack.reset();
  const auto excused = [](const Object* child) { return child->excused; };
  const bool in_use =
      inspection.refused_with(EBUSY) || (inspection.refused_with(EINVAL) && object.children > 0);
  if (!in_use || std::ranges::any_of(inspection.records.ledger.children(object), excused)) {
    object.excused = true;
  } else {
    object.refused = true;
  }
}

void window_bound(Inspection& inspection) {
  const auto& [qp, window, bind] = inspection.call.args<Op::ibv_bind_mw>();
  Object* mw = inspection.records.ledger.find_live(ObjectKind::mw, window);
  if (inspection.call.error != 0 || mw == nullptr) return;
  const ibv_mr* mr = bind->bind_info.length != 0 ? bind->bind_info.mr : nullptr;
  mw->set_parent(Parent::mr, inspection.records.ledger.find_live(ObjectKind::mr, mr));
}

}  // namespace

Object& record_made(Inspection& inspection, ObjectKind kind, const void* handle) {
  Ledger& ledger = inspection.records.ledger;
  Object* object = ledger.find_live(kind, handle);
  if (object != nullptr && object->serial > inspection.open.serial &&
      object->made.task == inspection.open.task) {
    object->made.op = inspection.call.op;
  } else {
    object = &ledger.add(kind, handle, inspection.call_record());
  }
  const Label task = inspection.records.environment.label();
  object->label = inspection.open.subject ? label_of_use(inspection.subject(), task) : task;
  object->owner = inspection.call.nested ? Owner::library : Owner::program;
  object->process = process_id(inspection.records.environment);
  return *object;
}

Object& record_library_object(Inspection& inspection, ObjectKind kind, const void* handle) {
  if (Object* known = inspection.records.ledger.find_live(kind, handle)) return *known;
  Object& object = record_made(inspection, kind, handle);
  object.owner = Owner::library;
  object.adopted = true;
  describe(inspection, object);
  return object;
}

void describe(Inspection& inspection, Object& object) {
  Ledger& ledger = inspection.records.ledger;
  const auto on_device = [&](const ibv_context* context) {
    object.set_parent(Parent::context, ledger.find_live(ObjectKind::context, context));
  };
  switch (object.ref.kind) {
    case ObjectKind::context: {
      const ibv_device* device = read<ibv_context>(object).device;
      object.as<Device>().iwarp = device != nullptr && device->transport_type == IBV_TRANSPORT_IWARP;
      return;
    }
    case ObjectKind::pd:
      return on_device(read<ibv_pd>(object).context);
    case ObjectKind::comp_channel:
      return on_device(read<ibv_comp_channel>(object).context);
    case ObjectKind::cq: {
      const auto& cq = read<ibv_cq>(object);
      object.as<CompletionQueue>().capacity = cq.cqe;
      object.set_parent(Parent::channel, ledger.find_live(ObjectKind::comp_channel, cq.channel));
      return on_device(cq.context);
    }
    case ObjectKind::mr:
      describe_child_of_pd<ibv_mr>(ledger, object);
      object.as<Region>().key = read<ibv_mr>(object).lkey;
      return ledger.index_region(object);
    case ObjectKind::mw:
      return describe_child_of_pd<ibv_mw>(ledger, object);
    case ObjectKind::srq:
      return describe_child_of_pd<ibv_srq>(ledger, object);
    case ObjectKind::ah:
      return describe_child_of_pd<ibv_ah>(ledger, object);
    case ObjectKind::qp:
      return describe_queue_pair(ledger, object);
    default:
      return;
  }
}

void describe_queues(Object& qp, const ibv_qp_cap& cap, bool signal_all) {
  auto& state = qp.as<QueuePair>();
  if (state.type != IBV_QPT_RC && state.type != IBV_QPT_UC && state.type != IBV_QPT_UD) return;
  const auto visible = [&](Parent which) {
    return qp.parent(which) != nullptr && !qp.parent(which)->as<CompletionQueue>().opaque;
  };
  state.described = true;
  state.signal_all = signal_all;
  state.max_inline = cap.max_inline_data;
  state.sends.capacity = cap.max_send_wr;
  state.sends.max_sge = cap.max_send_sge;
  state.sends.tracked = visible(Parent::send_cq);
  state.receives.capacity = cap.max_recv_wr;
  state.receives.max_sge = cap.max_recv_sge;
  state.receives.tracked = visible(Parent::recv_cq) && read<ibv_qp>(qp).srq == nullptr;
}

void track_verbs(Table& table) {
  table.track_after({Op::ibv_open_device, Op::ibv_import_device, Op::ibv_alloc_pd, Op::ibv_alloc_mw,
                     Op::ibv_create_comp_channel, Op::ibv_create_cq, Op::ibv_create_cq_ex, Op::ibv_create_srq,
                     Op::ibv_create_srq_ex, Op::ibv_create_ah, Op::ibv_create_ah_from_wc},
                    [](Inspection& inspection) { created(inspection); });
  table.track_after({Op::ibv_create_qp}, qp_created<Op::ibv_create_qp>);
  table.track_after({Op::ibv_create_qp_ex}, qp_created<Op::ibv_create_qp_ex>);
  table.track_after({Op::ibv_reg_mr}, mr_registered<Op::ibv_reg_mr>);
  table.track_after({Op::ibv_reg_mr_iova}, mr_registered<Op::ibv_reg_mr_iova>);
  table.track_after({Op::ibv_reg_mr_iova2}, mr_registered<Op::ibv_reg_mr_iova2>);
  table.track_after({Op::ibv_reg_dmabuf_mr}, dmabuf_registered);
  table.track_after({Op::ibv_import_pd, Op::ibv_import_mr}, imported);
  table.track_before({Op::ibv_unimport_pd, Op::ibv_unimport_mr}, [](Inspection& inspection) {
    inspection.records.ledger.forget(inspection.subject().ref.kind, inspection.subject().handle);
  });
  table.track_after({Op::ibv_rereg_mr}, mr_changed);
  table.track_after({Op::ibv_bind_mw}, window_bound);
  table.track_after({Op::ibv_query_device}, device_queried);
  table.track_before({Op::ibv_modify_qp}, qp_being_modified);
  table.track_after({Op::ibv_modify_qp}, qp_modified);
  table.track_before(destroying_ops, being_destroyed);
  table.track_after(destroying_ops, destroyed);
  table.track_after({Op::ibv_resize_cq}, [](Inspection& inspection) {
    Object& cq = inspection.subject();
    if (const auto* handle = cq.readable<ibv_cq>()) cq.as<CompletionQueue>().capacity = handle->cqe;
  });
}

}  // namespace verbstorm::checks
