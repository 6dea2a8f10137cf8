#include "sim/checks/object.hpp"

#include <algorithm>

#include "sim/core/invariant.hpp"

namespace verbstorm::checks {

void WorkQueue::lose_track() {
  tracked = false;
  while (size() > 0) pop_oldest();
}

void Object::set_parent(Parent which, Object* object) {
  Link& link = parents[static_cast<std::size_t>(which)];
  invariant(!link || link->children > 0, "a parent counts each of its children");
  if (link) --link->children;
  link = object;
  if (link) ++link->children;
}

bool Object::needs(const Object& other) const {
  return std::ranges::any_of(parents, [&](const Link& link) { return link.get() == &other; });
}

void delete_record(Object* object) {
  delete object;
}

}  // namespace verbstorm::checks
