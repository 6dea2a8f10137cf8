#pragma once

#include "sim/checks/object.hpp"

namespace verbstorm::checks {

// `label`, with what it lacks taken from `other`.
inline Label completed(Label label, Label other) {
  return {label.side != Side::none ? label.side : other.side, label.path >= 0 ? label.path : other.path};
}

// What a call on `object` by a task with this label is working on. A PD, a channel or a listener may serve
// many paths, so there the task knows best; a QP or an id belongs to one path, whoever uses it.
Label label_of_use(const Object& object, Label task);

// An object with no path takes that of the first task to use it, along with the rest of its connection.
void adopt_path(Object& object, Label task);

}  // namespace verbstorm::checks
