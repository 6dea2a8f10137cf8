#pragma once

#include <infiniband/verbs.h>

#include <span>

#include "sim/core/environment.hpp"
#include "sim/fabric/network/topology.hpp"
#include "sim/fabric/storage.hpp"

// The verbs objects. Each begins with the structure that the program sees, and keeps its own copy of
// whatever it must be able to trust.
namespace verbstorm::fabric {

struct Context;
struct Id;
struct Pd;
struct Qp;

struct Device : ibv_device, Pooled {
  Port* port = nullptr;
  bool cut_off = false;           // It sends and receives nothing any more.
  Context* cm_context = nullptr;  // The one that librdmacm would share between ids.
  Pd* default_pd = nullptr;
  std::uint32_t holders = 0;  // Ids, and contexts that the program opened.
};

// A descriptor that the program sleeps on.
struct Signal {
  int descriptor = -1;
  bool ready = false;
  WaitQueue readers;
};

// Events that the program has fetched and must give back before their object can go.
struct AckCount {
  std::uint32_t fetched = 0;
  std::uint32_t acked = 0;
  // Too many acks hang a destroy as surely as too few.
  [[nodiscard]] bool settled() const { return fetched == acked; }
};

struct AsyncEvent {
  AsyncEvent* next;
  ibv_async_event event;
  AckCount* count;  // Null for an event of the port or the device.
};

// The memory of another process. What it has unmapped reads as zeros, and takes no writes.
class AddressSpace {
 public:
  virtual ~AddressSpace() = default;
  virtual void fetch(const std::byte* from, std::span<std::byte> into) = 0;
  virtual void store(std::byte* into, std::span<const std::byte> from) = 0;
};

struct Context : verbs_context, Pooled {
  Device* device = nullptr;
  AddressSpace* space = nullptr;  // Where its regions lie; null for this process.
  const Cable* cable = nullptr;
  int error = 0;  // What every call gives: EIO once the hardware is gone, EBADF once closed.
  std::uint32_t children = 0;
  Signal signal;
  Fifo<AsyncEvent> events;
};

struct Child : Pooled {
  Context* owner = nullptr;
  std::uint32_t users = 0;
};

struct Pd : ibv_pd, Child {};

// What a key opens.
struct Grant {
  Pd* domain = nullptr;
  std::uint32_t key = 0;
  unsigned access = 0;
  bool valid = false;
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::byte* memory = nullptr;
};

struct Mr : ibv_mr, Child {
  Grant grant;
};

struct Mw : ibv_mw, Child {
  Grant grant;
  Mr* region = nullptr;
  Qp* binder = nullptr;  // Type 2 only.
};

struct Ah : ibv_ah, Child {
  Pd* domain = nullptr;
  Route route;
  Gid source{};
  Gid destination{};
};

struct Cq;
struct CqEvent {
  CqEvent* next;
  Cq* cq;
};

struct CompChannel : ibv_comp_channel, Child {
  Signal signal;
  Fifo<CqEvent> events;
};

struct Completion {
  Completion* next;
  ibv_wc wc;
  Qp* qp;                  // May be stale, unless the profile purges.
  std::uint32_t* retired;  // The count that polling this raises to `sequence`, or null.
  std::uint32_t sequence;
};

struct Cq : ibv_cq, Child {
  enum class Armed : std::uint8_t { no, solicited, any };
  CompChannel* notifies = nullptr;
  std::uint32_t capacity = 0;
  Armed armed = Armed::no;
  bool overrun = false;
  Fifo<Completion> completions;
  AckCount cq_events;
  AckCount async_events;
};

// A work request is followed in memory by its scatter list.
template <typename Request>
struct WithSges {
  std::uint32_t sge_count = 0;

  static std::size_t size_for(std::size_t sges) { return sizeof(Request) + sges * sizeof(ibv_sge); }
  std::span<ibv_sge> sges() {
    return {reinterpret_cast<ibv_sge*>(static_cast<Request*>(this) + 1), sge_count};
  }
};

struct Receive : WithSges<Receive> {
  std::uint32_t sequence = 0;
  Receive* next = nullptr;
  std::uint64_t wr_id = 0;
};

struct Send : WithSges<Send> {
  std::uint32_t sequence = 0;
  Send* next = nullptr;
  std::uint64_t wr_id = 0;
  ibv_wr_opcode opcode{};
  unsigned flags = 0;
  std::uint32_t immediate = 0;  // Or the key to invalidate.
  std::uint32_t length = 0;
  std::byte* copy = nullptr;  // The payload, if it is inline or has gone into a stream's buffer.

  std::uint32_t key = 0;  // The rkey, the Q_Key, or a window's new key.
  std::uint32_t remote_qp = 0;
  std::uint64_t address = 0;
  std::uint64_t operand = 0;  // To compare or add, or a window's length.
  std::uint64_t swap = 0;
  Ref<Ah> ah;
  Ref<Mw> window;
  Ref<Mr> region;
  std::uint32_t stored_key = 0;  // What the window object held at the post.
  unsigned window_access = 0;

  Time due{};
  Time answered = never;  // When the sender learns how it went.
  ibv_wc_status status = IBV_WC_SUCCESS;
  bool reported = false;  // Completed ahead of delivery, as on a stream.
};

// Counts the requests of a work queue. They wrap together.
struct Occupancy {
  std::uint32_t posted = 0;
  std::uint32_t retired = 0;
  [[nodiscard]] std::uint32_t used() const { return posted - retired; }
};

struct Srq : ibv_srq, Child {
  Pd* domain = nullptr;
  ibv_srq_attr limits{};
  Fifo<Receive> receives;
  AckCount async_events;
};

struct Qp : ibv_qp, Child {
  enum class Stall : std::uint8_t { none, lost, not_ready, failed };

  Pd* domain = nullptr;
  Cq* sends_to = nullptr;
  Cq* receives_to = nullptr;
  Srq* shared = nullptr;
  std::uint32_t number = 0;
  bool datagram = false;
  bool unreliable = false;  // UC: connected, but nothing is answered or sent again.
  bool signal_all = false;
  bool announced_traffic = false;
  ibv_qp_attr attributes{};  // qp_state here is the truth; ibv_qp::state is the program's stale copy.
  Route route;
  Ref<Id> stream;  // On iWARP, the connection that ends with this QP.
  AckCount async_events;

  Fifo<Receive> receives;
  Occupancy receive_slots;

  Fifo<Send> sends;  // Those before `unsent` have been carried out.
  Send* unsent = nullptr;
  Occupancy send_slots;
  Stall stall = Stall::none;
  bool answer_lost = false;
  std::uint8_t timeouts = 0;
  std::uint8_t rnr_naks = 0;
  std::size_t buffered_bytes = 0;
  Time last_due{};
  Time last_answer{};
  Time failed_at{};
  TimerId transmit_timer = 0;
  TimerId answer_timer = 0;  // In the error state, the flush.
  TimerId retry_timer = 0;

  [[nodiscard]] bool in(ibv_qp_state wanted) const { return attributes.qp_state == wanted; }
};

}  // namespace verbstorm::fabric
