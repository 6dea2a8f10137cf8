#include "sim/checks/rebirth.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace verbstorm::checks {
namespace {

constexpr std::array verbs_objects{ObjectKind::pd,  ObjectKind::mr, ObjectKind::mw, ObjectKind::cq,
                                   ObjectKind::srq, ObjectKind::qp, ObjectKind::ah, ObjectKind::comp_channel};

bool applies(const Records& records, const Object& object) {
  return records.environment.threaded() && std::ranges::count(verbs_objects, object.ref.kind) != 0;
}

// The memory may be unmapped, or be poisoned by a sanitizer, so the kernel does the reading.
bool begins_with_a_context(const Records& records, const Object& object) {
  const int errno_before = errno;
  void* first = nullptr;
  const iovec into{static_cast<void*>(&first), sizeof first};
  const iovec from{const_cast<void*>(object.handle), sizeof first};
  const bool read = ::process_vm_readv(::gettid(), &into, 1, &from, 1, 0) == sizeof first;
  errno = errno_before;
  return read && records.ledger.find_live(ObjectKind::context, first) != nullptr;
}

}  // namespace

void note_wiping(const Records& records, Object& object) {
  object.wiped = applies(records, object) && !begins_with_a_context(records, object);
}

bool is_reborn(const Records& records, const Object& object) {
  if (!applies(records, object) || (!object.wiped && !records.made_unseen.contains(object.ref.kind)))
    return false;
  const auto is_there = [&](ObjectKind kind) {
    return records.ledger.find_live(kind, object.handle) != nullptr;
  };
  return std::ranges::none_of(verbs_objects, is_there) && begins_with_a_context(records, object);
}

}  // namespace verbstorm::checks
