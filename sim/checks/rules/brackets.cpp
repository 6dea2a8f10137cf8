// In the extended API, a start takes a lock that only its own end gives back.

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

TaskId& holder(Visit& visit) {
  Object& object = visit.subject();
  return object.ref.kind == ObjectKind::cq ? object.as<CompletionQueue>().poller
                                           : object.as<QueuePair>().builder;
}

const char* opener(const Visit& visit) {
  return visit.subject().ref.kind == ObjectKind::cq ? "ibv_start_poll" : "ibv_wr_start";
}

void needs_closed(Visit& visit) {
  if (holder(visit) != visit.open.task) return;
  visit.error("unbalanced-batch", {&visit.subject()}, "{} on {}, whose last {} was never ended",
              visit.call.op, visit.subject(), opener(visit));
}

void needs_open(Visit& visit) {
  if (holder(visit) == 0) {
    visit.error("unbalanced-batch", {&visit.subject()}, "{} on {} with no successful {} before it",
                visit.call.op, visit.subject(), opener(visit));
  } else if (visit.call.op != Op::ibv_next_poll) {
    holder(visit) = 0;
  }
}

}  // namespace

void brackets(Table& table) {
  table.before({Op::ibv_start_poll, Op::ibv_wr_start}, needs_closed);
  table.before({Op::ibv_next_poll, Op::ibv_end_poll, Op::ibv_wr_complete, Op::ibv_wr_abort}, needs_open);
  table.after({Op::ibv_wr_start}, [](Visit& visit) { holder(visit) = visit.open.task; });
  table.after({Op::ibv_start_poll}, [](Visit& visit) {
    if (visit.call.error == 0 && visit.call.result<Op::ibv_start_poll>() == 0)
      holder(visit) = visit.open.task;
  });
}

}  // namespace verbstorm::checks::rules
