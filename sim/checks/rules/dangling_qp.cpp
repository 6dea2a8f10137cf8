// A QP from rdma_create_qp goes through rdma_destroy_qp, once, or its id is left pointing at freed memory.

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

void destroying_directly(Inspection& inspection) {
  Object& qp = inspection.subject();
  const Object* id = qp.as<QueuePair>().id.get();
  const auto* handle = id != nullptr ? id->readable<rdma_cm_id>() : nullptr;
  if (handle == nullptr || handle->qp != qp.handle) return;
  inspection.report(inspection.records.latent(), "dangling-qp", {&qp, id},
                    "ibv_destroy_qp left {1} pointing at {0}; a QP from rdma_create_qp needs rdma_destroy_qp",
                    qp, *id);
}

void using_qp_of_id(Inspection& inspection) {
  Object& id = inspection.subject();
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr) return;
  const Object* qp = id.as<CmId>().qp.get();
  if (qp != nullptr && qp->dead() && handle->qp == qp->handle) {
    inspection.stop_use_of_destroyed(*qp, &id);
  } else if (handle->qp == nullptr && inspection.call.op == Op::rdma_destroy_qp) {
    inspection.stop("missing-qp", {&id}, "rdma_destroy_qp was given {}, which has no QP", id);
  }
}

}  // namespace

void dangling_qp(Table& table) {
  table.before({Op::ibv_destroy_qp}, destroying_directly);
  table.before(
      {Op::rdma_connect, Op::rdma_accept, Op::rdma_disconnect, Op::rdma_destroy_qp, Op::rdma_destroy_ep},
      using_qp_of_id);
}

}  // namespace verbstorm::checks::rules
