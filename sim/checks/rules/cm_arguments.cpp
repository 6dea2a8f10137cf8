// Calls on an id that librdmacm cannot serve in the id's state, or with these parameters.

#include <cerrno>

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

void needs_device(Visit& visit) {
  const Object& id = visit.subject();
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle != nullptr && handle->verbs == nullptr) {
    visit.stop("unresolved-id", {&id}, "{} was given {}, which has no device yet: wait for ADDR_RESOLVED",
               visit.call.op, id);
  }
}

void check_new_qp(Visit& visit, const ibv_pd* given) {
  Object& id = visit.subject();
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr) return;
  if (handle->qp != nullptr) {
    return visit.refusal("second-qp", {&id, id.as<CmId>().qp.get()},
                         "{} was given {}, which already has a QP", visit.call.op, id);
  }
  if (handle->verbs ==
      nullptr) {  // librdmacm crashes on it, unless it first finds that the PD does not match.
    if (given == nullptr) return needs_device(visit);
    return visit.refusal("unresolved-id", {&id},
                         "{} was given {}, which has no device yet: wait for ADDR_RESOLVED", visit.call.op,
                         id);
  }
  const Object* pd = visit.books.ledger.find(ObjectKind::pd, given);
  const auto* domain = pd != nullptr ? pd->readable<ibv_pd>() : nullptr;
  if (domain != nullptr && domain->context != handle->verbs) {
    visit.refusal("foreign-pd", {pd, &id}, "{} was given {}, which was not made on the context of {}",
                  visit.call.op, *pd, id);
  }
}

void accepting(Visit& visit) {
  const auto* handle = visit.subject().readable<rdma_cm_id>();
  if (handle != nullptr && handle->qp == nullptr &&
      std::get<1>(visit.call.args<Op::rdma_accept>()) == nullptr) {
    visit.stop("missing-qp", {&visit.subject()}, "rdma_accept was given no parameters, and {} has no QP",
               visit.subject());
  }
}

void establishing(Visit& visit) {
  const auto* handle = visit.subject().readable<rdma_cm_id>();
  if (handle != nullptr && handle->qp != nullptr) {
    visit.refusal("bad-cm-parameter", {&visit.subject()},
                  "rdma_establish is for an id with no QP, and {} has one", visit.subject());
  }
}

// The limits depend on the transport, so they only explain a refusal.
void explain_private_data(Visit& visit, int length, int connected_limit, int datagram_limit) {
  const Object& id = visit.subject();
  const auto* handle = id.readable<rdma_cm_id>();
  Object* context = id.parent(Parent::context);
  if (handle == nullptr || context == nullptr || context->as<Device>().iwarp) return;
  const int limit = handle->qp_type == IBV_QPT_UD ? datagram_limit : connected_limit;
  if (length > limit) {
    visit.refusal("bad-cm-parameter", {&id}, "{} on {} was given {} bytes of private data; the limit is {}",
                  visit.call.op, id, length, limit);
  }
}

void explain_depth(Visit& visit, const char* field, int depth, int limit) {
  if (limit >= 0 && depth != RDMA_MAX_INIT_DEPTH && depth > limit) {
    visit.refusal("bad-cm-parameter", {&visit.subject()},
                  "{} on {} asked for {} {}; the device's limit is {}", visit.call.op, visit.subject(), field,
                  depth, limit);
  }
}

template <Op op, int connected_limit, int datagram_limit>
void parameters_refused(Visit& visit) {
  const rdma_conn_param* given = std::get<1>(visit.call.args<op>());
  Object* context = visit.subject().parent(Parent::context);
  if (!visit.refused_with(EINVAL) || given == nullptr || context == nullptr) return;
  explain_private_data(visit, given->private_data_len, connected_limit, datagram_limit);
  const auto& device = context->as<Device>();
  explain_depth(visit, "responder_resources", given->responder_resources, device.max_responder_resources);
  explain_depth(visit, "initiator_depth", given->initiator_depth, device.max_initiator_depth);
}

}  // namespace

void cm_arguments(Table& table) {
  table.before({Op::rdma_resolve_route}, needs_device);
  table.before({Op::rdma_create_qp},
               [](Visit& visit) { check_new_qp(visit, std::get<1>(visit.call.args<Op::rdma_create_qp>())); });
  table.before({Op::rdma_create_qp_ex}, [](Visit& visit) {
    const ibv_qp_init_attr_ex* attributes = std::get<1>(visit.call.args<Op::rdma_create_qp_ex>());
    check_new_qp(visit, (attributes->comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? attributes->pd : nullptr);
  });
  table.before({Op::rdma_accept}, accepting);
  table.before({Op::rdma_establish}, establishing);
  table.after({Op::rdma_connect}, parameters_refused<Op::rdma_connect, 56, 180>);
  table.after({Op::rdma_accept}, parameters_refused<Op::rdma_accept, 196, 136>);
  table.after({Op::rdma_reject}, [](Visit& visit) {
    if (visit.refused_with(EINVAL)) {
      explain_private_data(visit, std::get<2>(visit.call.args<Op::rdma_reject>()), 148, 136);
    }
  });
}

}  // namespace verbstorm::checks::rules
