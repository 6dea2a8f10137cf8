// Calls on an id that librdmacm cannot serve in the id's state, or with these parameters.

#include <cerrno>

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

void needs_device(Inspection& inspection) {
  const Object& id = inspection.subject();
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle != nullptr && handle->verbs == nullptr) {
    inspection.stop("unresolved-id", {&id},
                    "{} was given {}, which has no device yet: wait for ADDR_RESOLVED", inspection.call.op,
                    id);
  }
}

void check_new_qp(Inspection& inspection, const ibv_pd* given) {
  Object& id = inspection.subject();
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr) return;
  if (handle->qp != nullptr) {
    return inspection.refusal("second-qp", {&id, id.as<CmId>().qp.get()},
                              "{} was given {}, which already has a QP", inspection.call.op, id);
  }
  if (handle->verbs ==
      nullptr) {  // librdmacm crashes on it, unless it first finds that the PD does not match.
    if (given == nullptr) return needs_device(inspection);
    return inspection.refusal("unresolved-id", {&id},
                              "{} was given {}, which has no device yet: wait for ADDR_RESOLVED",
                              inspection.call.op, id);
  }
  const Object* pd = inspection.records.ledger.find(ObjectKind::pd, given);
  const auto* domain = pd != nullptr ? pd->readable<ibv_pd>() : nullptr;
  if (domain != nullptr && domain->context != handle->verbs) {
    inspection.refusal("foreign-pd", {pd, &id}, "{} was given {}, which was not made on the context of {}",
                       inspection.call.op, *pd, id);
  }
}

void accepting(Inspection& inspection) {
  const auto* handle = inspection.subject().readable<rdma_cm_id>();
  if (handle != nullptr && handle->qp == nullptr &&
      std::get<1>(inspection.call.args<Op::rdma_accept>()) == nullptr) {
    inspection.stop("missing-qp", {&inspection.subject()},
                    "rdma_accept was given no parameters, and {} has no QP", inspection.subject());
  }
}

void establishing(Inspection& inspection) {
  const auto* handle = inspection.subject().readable<rdma_cm_id>();
  if (handle != nullptr && handle->qp != nullptr) {
    inspection.refusal("bad-cm-parameter", {&inspection.subject()},
                       "rdma_establish is for an id with no QP, and {} has one", inspection.subject());
  }
}

// The limits depend on the transport, so they only explain a refusal.
void explain_private_data(Inspection& inspection, int length, int connected_limit, int datagram_limit) {
  const Object& id = inspection.subject();
  const auto* handle = id.readable<rdma_cm_id>();
  Object* context = id.parent(Parent::context);
  if (handle == nullptr || context == nullptr || context->as<Device>().iwarp) return;
  const int limit = handle->qp_type == IBV_QPT_UD ? datagram_limit : connected_limit;
  if (length > limit) {
    inspection.refusal("bad-cm-parameter", {&id},
                       "{} on {} was given {} bytes of private data; the limit is {}", inspection.call.op, id,
                       length, limit);
  }
}

void explain_depth(Inspection& inspection, const char* field, int depth, int limit) {
  if (limit >= 0 && depth != RDMA_MAX_INIT_DEPTH && depth > limit) {
    inspection.refusal("bad-cm-parameter", {&inspection.subject()},
                       "{} on {} asked for {} {}; the device's limit is {}", inspection.call.op,
                       inspection.subject(), field, depth, limit);
  }
}

template <Op op, int connected_limit, int datagram_limit>
void parameters_refused(Inspection& inspection) {
  const rdma_conn_param* given = std::get<1>(inspection.call.args<op>());
  Object* context = inspection.subject().parent(Parent::context);
  if (!inspection.refused_with(EINVAL) || given == nullptr || context == nullptr) return;
  explain_private_data(inspection, given->private_data_len, connected_limit, datagram_limit);
  const auto& device = context->as<Device>();
  explain_depth(inspection, "responder_resources", given->responder_resources,
                device.max_responder_resources);
  explain_depth(inspection, "initiator_depth", given->initiator_depth, device.max_initiator_depth);
}

}  // namespace

void cm_arguments(Table& table) {
  table.before({Op::rdma_resolve_route}, needs_device);
  table.before({Op::rdma_create_qp}, [](Inspection& inspection) {
    check_new_qp(inspection, std::get<1>(inspection.call.args<Op::rdma_create_qp>()));
  });
  table.before({Op::rdma_create_qp_ex}, [](Inspection& inspection) {
    const ibv_qp_init_attr_ex* attributes = std::get<1>(inspection.call.args<Op::rdma_create_qp_ex>());
    check_new_qp(inspection, (attributes->comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? attributes->pd : nullptr);
  });
  table.before({Op::rdma_accept}, accepting);
  table.before({Op::rdma_establish}, establishing);
  table.after({Op::rdma_connect}, parameters_refused<Op::rdma_connect, 56, 180>);
  table.after({Op::rdma_accept}, parameters_refused<Op::rdma_accept, 196, 136>);
  table.after({Op::rdma_reject}, [](Inspection& inspection) {
    if (inspection.refused_with(EINVAL)) {
      explain_private_data(inspection, std::get<2>(inspection.call.args<Op::rdma_reject>()), 148, 136);
    }
  });
}

}  // namespace verbstorm::checks::rules
