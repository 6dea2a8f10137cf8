// Each event is acknowledged exactly once, and a destroy waits until it is.

#include <algorithm>

#include "sim/checks/arguments.hpp"
#include "sim/checks/table.hpp"
#include "sim/core/events.hpp"

namespace verbstorm::checks::rules {
namespace {

constexpr Ops waiting_ops = {Op::ibv_destroy_cq,  Op::ibv_destroy_qp,  Op::ibv_destroy_srq,
                             Op::rdma_destroy_id, Op::rdma_destroy_ep, Op::rdma_migrate_id};

void fetched(Inspection& inspection) {
  const Handle handle = handle_returned(inspection.call);
  Object* object = inspection.records.ledger.find_live(handle.kind, handle.address);
  if (object == nullptr) return;
  Unacked& unacked = inspection.call.op == Op::ibv_get_cq_event ? object->unacked : object->unacked_async;
  unacked = {unacked.count + 1, inspection.open.task, inspection.records.environment.now()};
}

void acknowledging(Inspection& inspection, Unacked& unacked, unsigned count) {
  const Object& object = inspection.subject();
  if (count <= unacked.count) {
    unacked.count -= count;
  } else if (object.owner != Owner::unknown) {
    // The destroy waits for the two counts to be equal, which they never would be again.
    inspection.error("too-many-acks", {&object},
                     "{} acknowledged {} of {}, with {} fetched and unacknowledged", inspection.call.op,
                     count == 1 ? "1 event" : fmt::format("{} events", count), object, unacked.count);
    unacked.count = 0;
  }
}

std::string events_awaited(Records& records, const Object& object) {
  for (Object* event : records.ledger.live()) {
    if (event->ref.kind != ObjectKind::event || event->as<CmEvent>().holder != &object) continue;
    const auto type = static_cast<std::size_t>(event->as<CmEvent>().type);
    return fmt::format("{} of {}, which {} fetched at {}",
                       type < cm_event_names.size() ? cm_event_names[type] : "an event",
                       to_string(event->about), records.who(event->made.task), seconds(event->made.time));
  }
  const bool async = object.unacked.count == 0;
  const Unacked& unacked = async ? object.unacked_async : object.unacked;
  return fmt::format("{} {} event{} of {}, last fetched by {} at {}", unacked.count,
                     async ? "asynchronous" : "completion", unacked.count == 1 ? "" : "s", object,
                     records.who(unacked.fetcher), seconds(unacked.time));
}

// Legal, if the event was handed to another thread that will acknowledge it.
void destroying(Inspection& inspection) {
  const Object& object = inspection.subject();
  const auto own = [&](const Unacked& unacked) {
    return unacked.count > 0 && unacked.fetcher == inspection.open.task;
  };
  if (!own(object.unacked) && !own(object.unacked_async)) return;
  const auto* id = object.ref.kind == ObjectKind::id ? object.readable<rdma_cm_id>() : nullptr;
  if (id != nullptr && id->event != nullptr) return;  // The library acknowledges a synchronous id's own.
  inspection.warn("unacked-event", {&object}, "{} on {} blocks until somebody acknowledges {}",
                  inspection.call.op, object, events_awaited(inspection.records, object));
}

void explain_wait(Records& records, const OpenCall& open, const Object* object,
                  std::vector<std::string>& lines) {
  if (object == nullptr || object->dead() || object->unacked.count + object->unacked_async.count == 0) return;
  lines.push_back(fmt::format("{} waits in {} on {} for somebody to acknowledge {}", records.who(open.task),
                              open.op, *open.subject, events_awaited(records, *object)));
}

void explain_waits(Records& records, std::vector<std::string>& lines) {
  TaskId explained = 0;  // A nested call waits for what its caller does.
  for (const OpenCall& open : records.open_calls) {
    if (!open.subject || open.task == explained) continue;
    const std::size_t before = lines.size();
    if (std::ranges::find(waiting_ops, open.op) != waiting_ops.end()) {
      explain_wait(records, open, open.subject.get(), lines);
    }
    if (open.op == Op::rdma_destroy_qp || open.op == Op::rdma_destroy_ep) {
      const auto& id = open.subject->as<CmId>();
      explain_wait(records, open, id.qp.get(), lines);
      for (const Link& part : id.automatic) explain_wait(records, open, part.get(), lines);
    }
    if (lines.size() > before) explained = open.task;
  }
}

}  // namespace

void acks(Table& table) {
  table.after({Op::ibv_get_cq_event, Op::ibv_get_async_event}, fetched);
  table.before({Op::ibv_ack_cq_events}, [](Inspection& inspection) {
    acknowledging(inspection, inspection.subject().unacked,
                  std::get<1>(inspection.call.args<Op::ibv_ack_cq_events>()));
  });
  table.before({Op::ibv_ack_async_event}, [](Inspection& inspection) {
    if (inspection.open.subject) acknowledging(inspection, inspection.subject().unacked_async, 1);
  });
  table.before(waiting_ops, destroying);
  table.on_hang.push_back(explain_waits);
}

}  // namespace verbstorm::checks::rules
