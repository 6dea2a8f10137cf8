#include "sim/checks/rebirth.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace verbstorm::checks {
namespace {

constexpr std::array verbs_objects{ObjectKind::pd,  ObjectKind::mr, ObjectKind::mw, ObjectKind::cq,
                                   ObjectKind::srq, ObjectKind::qp, ObjectKind::ah, ObjectKind::comp_channel};

bool applies(const Books& books, const Object& object) {
  return books.environment.threaded() && std::ranges::count(verbs_objects, object.ref.kind) != 0;
}

// The memory may be unmapped, or be poisoned by a sanitizer, so the kernel does the reading.
bool begins_with_a_context(const Books& books, const Object& object) {
  const int errno_before = errno;
  void* first = nullptr;
  const iovec into{static_cast<void*>(&first), sizeof first};
  const iovec from{const_cast<void*>(object.handle), sizeof first};
  const bool read = ::process_vm_readv(::gettid(), &into, 1, &from, 1, 0) == sizeof first;
  errno = errno_before;
  return read && books.ledger.find_live(ObjectKind::context, first) != nullptr;
}

}  // namespace

void note_wiping(const Books& books, Object& object) {
  object.wiped = applies(books, object) && !begins_with_a_context(books, object);
}

bool is_reborn(const Books& books, const Object& object) {
  if (!applies(books, object) || (!object.wiped && !books.made_unseen.contains(object.ref.kind)))
    return false;
  const auto is_there = [&](ObjectKind kind) {
    return books.ledger.find_live(kind, object.handle) != nullptr;
  };
  return std::ranges::none_of(verbs_objects, is_there) && begins_with_a_context(books, object);
}

}  // namespace verbstorm::checks
