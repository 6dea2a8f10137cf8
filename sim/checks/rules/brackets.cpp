// In the extended API, a start takes a lock that only its own end gives back.

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

TaskId& holder(Inspection& inspection) {
  Object& object = inspection.subject();
  return object.ref.kind == ObjectKind::cq ? object.as<CompletionQueue>().poller
                                           : object.as<QueuePair>().builder;
}

const char* opener(const Inspection& inspection) {
  return inspection.subject().ref.kind == ObjectKind::cq ? "ibv_start_poll" : "ibv_wr_start";
}

void needs_closed(Inspection& inspection) {
  if (holder(inspection) != inspection.open.task) return;
  inspection.error("unbalanced-batch", {&inspection.subject()}, "{} on {}, whose last {} was never ended",
                   inspection.call.op, inspection.subject(), opener(inspection));
}

void needs_open(Inspection& inspection) {
  if (holder(inspection) == 0) {
    inspection.error("unbalanced-batch", {&inspection.subject()}, "{} on {} with no successful {} before it",
                     inspection.call.op, inspection.subject(), opener(inspection));
  } else if (inspection.call.op != Op::ibv_next_poll) {
    holder(inspection) = 0;
  }
}

}  // namespace

void brackets(Table& table) {
  table.before({Op::ibv_start_poll, Op::ibv_wr_start}, needs_closed);
  table.before({Op::ibv_next_poll, Op::ibv_end_poll, Op::ibv_wr_complete, Op::ibv_wr_abort}, needs_open);
  table.after({Op::ibv_wr_start}, [](Inspection& inspection) { holder(inspection) = inspection.open.task; });
  table.after({Op::ibv_start_poll}, [](Inspection& inspection) {
    if (inspection.call.error == 0 && inspection.call.result<Op::ibv_start_poll>() == 0)
      holder(inspection) = inspection.open.task;
  });
}

}  // namespace verbstorm::checks::rules
