#pragma once

#include <array>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <memory>
#include <variant>
#include <vector>

#include "sim/core/ops.hpp"
#include "sim/core/stack.hpp"
#include "sim/core/types.hpp"

// What the ledger knows of each verbs object. All of it comes from calls and their results.
namespace verbstorm::checks {

struct Object;
void intrusive_ptr_add_ref(Object* object);
void intrusive_ptr_release(Object* object);
// Keeps the record, so it goes on naming the same object after the address has been given to another.
using Link = boost::intrusive_ptr<Object>;

struct CallRecord {
  Op op{};
  TaskId task = 0;
  Time time{};
  const void* site = nullptr;
  std::unique_ptr<RawStack> stack;  // Only when tracing.
};

// Events that were fetched and are not yet acknowledged.
struct Unacked {
  std::uint32_t count = 0;
  TaskId fetcher = 0;  // Of the latest.
  Time time{};
};

struct Request {
  std::uint64_t id = 0;
  Link mr;  // Of the first scatter entry.
  Link ah;
  bool signalled = false;
  std::uint32_t receives_before = 0;  // The QP's count of receive completions at the post.
  // The buffer, if it is being watched for changes.
  std::uintptr_t address = 0;
  std::uint32_t length = 0;
  std::uint32_t fingerprint = 0;
};

// The requests that were posted and that no polled completion has retired, oldest first.
class WorkQueue {
 public:
  [[nodiscard]] std::uint32_t size() const { return tail_ - head_; }
  Request& operator[](std::uint32_t index) { return ring_[(head_ + index) & mask_]; }
  Request& push();
  void pop_oldest();
  void pop_newest();
  // For when requests come or go unseen. From then on the queue stays empty, and no rule about it fires.
  void lose_track();

  bool tracked = false;
  bool posting = false;
  std::uint32_t capacity = 0;
  std::uint32_t max_sge = 0;

 private:
  std::vector<Request> ring_;
  std::uint32_t mask_ = 0;
  std::uint32_t head_ = 0;
  std::uint32_t tail_ = 0;
};

struct Device {
  bool iwarp = false;
  std::uint32_t ids = 0;
  Link default_pd;  // Only one whose freeing cannot be seen.
  // Negative until somebody asks the device.
  int max_responder_resources = -1;
  int max_initiator_depth = -1;
};

struct Domain {
  std::vector<Object*> queue_pairs;
};

struct Region {
  std::uint32_t key = 0;
  unsigned access = 0;
  std::uint64_t start = 0;     // As scatter entries name it.
  std::uintptr_t address = 0;  // Where it is.
  std::uint64_t length = 0;
  bool in_memory = true;  // Not a dma-buf, which has no address here.
};

struct CompletionQueue {
  int capacity = 0;
  bool armed = false;
  bool opaque = false;  // Polled through the extended API.
  TaskId poller = 0;    // Between ibv_start_poll and ibv_end_poll.
  ObjectRef undrained;  // A QP that was destroyed with completions still due here.
};

struct QueuePair {
  bool described = false;  // False if it was made unseen.
  bool signal_all = false;
  bool managed = false;  // The connection manager moves it, so `state` is no guide.
  bool failed = false;   // In the error state, or asked to go there. Hardware can put it there unseen.
  ibv_qp_type type{};
  ibv_qp_state state = IBV_QPS_RESET;
  std::uint32_t number = 0;
  std::uint32_t max_inline = 0;
  std::uint32_t groups = 0;
  std::uint32_t sends_posted = 0;
  std::uint32_t receives_completed = 0;
  std::uint64_t last_receive_start = 0;
  std::uint64_t last_receive_end = 0;
  TaskId builder = 0;  // Between ibv_wr_start and its end.
  WorkQueue sends;
  WorkQueue receives;
  Link id;
};

struct CmId {
  bool saw_pd = false;
  bool listening = false;
  bool unanswered = false;  // A request that is neither accepted nor rejected.
  bool connecting = false;  // Since rdma_connect or rdma_accept.
  bool peer_disconnected = false;
  bool disconnected = false;
  bool removed = false;
  Link qp;
  Link srq;
  std::array<Link, 4> automatic;  // The CQs and channels that rdma_create_qp made.
};

struct CmEvent {
  rdma_cm_event_type type{};
  Link holder;  // The id whose destroy waits for it.
};

enum class Life : std::uint8_t { alive, being_destroyed, destroyed };
// Unknown: first seen as an argument, so it was made by a function that is not intercepted.
enum class Owner : std::uint8_t { program, library, unknown };

// The objects that an object needs for as long as it lives.
enum class Parent : std::uint8_t { context, pd, channel, send_cq, recv_cq, srq, mr };

struct Object {
  std::uint32_t links = 0;
  ObjectRef ref;
  Life life = Life::alive;
  Owner owner = Owner::program;
  bool adopted = false;  // Its making was not seen, so the library's freeing of it will not be either.
  bool excused = false;  // It outlives its destroy through no fault of the program's.
  bool refused = false;  // A destroy was refused because it was in use.
  bool wiped = false;    // Freeing it overwrote its first field. See rebirth.hpp.
  Label label;
  const void* handle = nullptr;
  std::uint64_t serial = 0;
  int process = 0;
  ObjectRef about;  // An event's id.
  std::uint32_t children = 0;
  std::array<Link, 7> parents;
  Unacked unacked;  // CM events or CQ events.
  Unacked unacked_async;
  CallRecord made;
  CallRecord destroyed;
  Object* older = nullptr;  // Among those not destroyed.
  Object* newer = nullptr;
  std::variant<std::monostate, Device, Domain, Region, CompletionQueue, QueuePair, CmId, CmEvent> details;

  [[nodiscard]] bool dead() const { return life == Life::destroyed; }
  [[nodiscard]] Object* parent(Parent which) const { return parents[static_cast<std::size_t>(which)].get(); }
  void set_parent(Parent which, Object* object);
  [[nodiscard]] bool needs(const Object& other) const;

  template <typename Details>
  Details& as() {
    return std::get<Details>(details);
  }

  // The handle, only while it is safe to read.
  template <typename Handle>
  [[nodiscard]] const Handle* readable() const {
    return life == Life::alive ? static_cast<const Handle*>(handle) : nullptr;
  }
};

inline void intrusive_ptr_add_ref(Object* object) {
  ++object->links;
}

void delete_record(Object* object);

inline void intrusive_ptr_release(Object* object) {
  if (--object->links == 0) delete_record(object);
}

inline Request& WorkQueue::push() {
  if (size() == ring_.size()) [[unlikely]] {
    std::vector<Request> larger(ring_.empty() ? 16 : ring_.size() * 4);
    for (std::uint32_t index = 0; index < size(); ++index) larger[index] = std::move((*this)[index]);
    ring_.swap(larger);
    mask_ = static_cast<std::uint32_t>(ring_.size() - 1);
    tail_ = size();
    head_ = 0;
  }
  return ring_[tail_++ & mask_];
}

inline void WorkQueue::pop_oldest() {
  ring_[head_++ & mask_] = {};
}

inline void WorkQueue::pop_newest() {
  ring_[--tail_ & mask_] = {};
}

}  // namespace verbstorm::checks
