#include "sim/checks/labels.hpp"

namespace verbstorm::checks {
namespace {

bool is_shared(const Object& object) {
  switch (object.ref.kind) {
    case ObjectKind::context:
    case ObjectKind::pd:
    case ObjectKind::srq:
    case ObjectKind::comp_channel:
    case ObjectKind::event_channel:
      return true;
    case ObjectKind::id:
      return std::get<CmId>(object.details).listening;
    default:
      return false;
  }
}

}  // namespace

Label label_of_use(const Object& object, Label task) {
  return is_shared(object) ? Label{completed(task, object.label).side, task.path}
                           : completed(object.label, task);
}

// NOLINTNEXTLINE(misc-no-recursion): each object is labelled once.
void adopt_path(Object& object, Label task) {
  if (object.label.path >= 0 || task.path < 0 || is_shared(object)) return;
  if (object.label.side != Side::none && task.side != Side::none && task.side != object.label.side) return;
  object.label = completed(object.label, task);
  std::array<Object*, 3> related{};
  if (object.ref.kind == ObjectKind::id) related = {object.as<CmId>().qp.get()};
  if (object.ref.kind == ObjectKind::qp) {
    related = {object.as<QueuePair>().id.get(), object.parent(Parent::send_cq),
               object.parent(Parent::recv_cq)};
  }
  for (Object* other : related) {
    if (other != nullptr) adopt_path(*other, object.label);
  }
}

}  // namespace verbstorm::checks
