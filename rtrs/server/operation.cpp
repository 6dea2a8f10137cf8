#include "rtrs/server/operation.hpp"

namespace rtrs::server {

ChunkOrder::Turn ChunkOrder::enter(Operation& operation) {
  Slot& slot = slots_[operation.chunk];
  const rt::Lock lock(slot.mutex);
  if (const auto sequence = operation.header.sequence) {
    if (*sequence < slot.sequence) return Turn::never;
    slot.sequence = *sequence;
  } else if (slot.last != nullptr && !operation.disputed) {
    return Turn::unclear;
  }
  operation.next = nullptr;
  Operation* const ahead = std::exchange(slot.last, &operation);
  if (ahead == nullptr) return Turn::now;
  ahead->next = &operation;
  return Turn::later;
}

Operation* ChunkOrder::leave(Operation& operation) {
  Slot& slot = slots_[operation.chunk];
  const rt::Lock lock(slot.mutex);
  if (slot.last == &operation) slot.last = nullptr;
  return operation.next;
}

}  // namespace rtrs::server
