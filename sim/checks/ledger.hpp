#pragma once

#include <optional>

#include "sim/checks/object.hpp"
#include "sim/core/flat_map.hpp"

namespace verbstorm::checks {

// Every verbs object of a run. A record outlives its object, until the address is given to another object
// of the same kind; that one gets a record and a number of its own.
class Ledger {
 public:
  Ledger() = default;
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  // The latest object at this address, destroyed or not.
  [[nodiscard]] Object* find(ObjectKind kind, const void* handle) const {
    return by_address_.find(key(kind, handle)).get();
  }
  [[nodiscard]] Object* find_live(ObjectKind kind, const void* handle) const {
    Object* object = find(kind, handle);
    return object != nullptr && !object->dead() ? object : nullptr;
  }

  Object& add(ObjectKind kind, const void* handle, CallRecord made);
  void retire(Object& object, CallRecord destroyed);
  // The address now belongs to an object that the library keeps to itself.
  void forget(ObjectKind kind, const void* handle);

  // Both need the object's parents and details to be set.
  void index_queue_pair(Object& qp);
  void index_region(Object& mr);
  void unindex_region(Object& mr);
  [[nodiscard]] Object* queue_pair(const Object& cq, std::uint32_t qp_num) const {
    return queue_pairs_.find(key(cq, qp_num));
  }
  [[nodiscard]] Object* region(const Object& pd, std::uint32_t lkey) const {
    return regions_.find(key(pd, lkey));
  }
  // An MR of any PD, or one of the latest to be deregistered. Slow.
  [[nodiscard]] Object* any_region(const Object& pd, std::uint32_t lkey) const;

  // Those not destroyed, oldest first. Slow.
  [[nodiscard]] std::vector<Object*> live() const;
  [[nodiscard]] std::vector<Object*> children(const Object& parent) const;
  // Objects added from now on have a higher serial number.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }

  // If it is there, each object is added when it is made, with true, and when it is destroyed.
  std::optional<std::vector<std::pair<Link, bool>>> changes;

 private:
  static std::uint64_t key(ObjectKind kind, const void* handle) {
    return reinterpret_cast<std::uintptr_t>(handle) << 5 | static_cast<std::uint8_t>(kind);
  }
  static std::uint64_t key(const Object& scope, std::uint32_t number) {
    return std::uint64_t{scope.ref.number} << 32 | number;
  }
  void unindex_queue_pair(Object& qp);
  void note_change(Object& object, bool made);

  FlatMap<Link> by_address_;
  FlatMap<Object*> queue_pairs_;
  FlatMap<Object*> regions_;
  struct PastRegion {
    Link mr;
    ObjectRef pd;
    std::uint32_t key = 0;
  };
  std::array<PastRegion, 32> past_regions_;
  std::size_t deregistered_ = 0;
  std::array<std::uint32_t, static_cast<std::size_t>(ObjectKind::event) + 1> last_number_{};
  std::uint64_t serial_ = 0;
  Object* newest_ = nullptr;
};

}  // namespace verbstorm::checks
