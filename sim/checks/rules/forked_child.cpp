// The kernel refuses an rdma_cm descriptor to any process but the one that opened it.

#include <cerrno>

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

void refused_in_child(Inspection& inspection) {
  const Object* object = inspection.open.subject.get();
  if (!inspection.refused_with(EACCES) || object == nullptr || object->owner != Owner::program) return;
  if (object->process == process_id(inspection.records.environment)) return;
  inspection.refusal("used-after-fork", {object},
                     "{} failed with EACCES: {} belongs to the process that forked this one",
                     inspection.call.op, *object);
}

}  // namespace

void forked_child(Table& table) {
  table.after(
      {Op::rdma_create_id, Op::rdma_destroy_id, Op::rdma_migrate_id, Op::rdma_set_option, Op::rdma_bind_addr,
       Op::rdma_resolve_addr, Op::rdma_resolve_route, Op::rdma_create_qp, Op::rdma_connect, Op::rdma_listen,
       Op::rdma_get_request, Op::rdma_accept, Op::rdma_reject, Op::rdma_disconnect, Op::rdma_get_cm_event},
      refused_in_child);
}

}  // namespace verbstorm::checks::rules
