#pragma once

#include <functional>

#include <rtrs/address.hpp>

#include "rtrs/runtime/sync.hpp"
#include "rtrs/transport/handles.hpp"
#include "rtrs/wire/bytes.hpp"

namespace rtrs::transport {

struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;
  wire::Bytes private_data;
};

// An event channel and the thread that reads it.
//
// An event is acknowledged after its handler, so destroying an id waits for the handler, and the id's context
// stays valid inside it. A connection request is acknowledged before: its handler owns the new id.
class CmThread {
 public:
  using Handler = std::function<void(const CmEvent&)>;
  // Runs when the thread starts, after wake(), and at the time that it last returned.
  using Chore = std::function<rt::Time()>;

  ~CmThread() { stop(); }

  Result<> open();
  Result<> start(Handler handler, Chore chore = {});
  void wake() { wakeup_.raise(); }
  void stop();
  // Once every id is gone.
  void close() { channel_.reset(); }

  Result<> create_id(Handle<rdma_cm_id>& id, const Address& address, void* context);
  Result<> resolve_address(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout_ms);
  // rdma_get_cm_event() itself modifies the id's QP for some events, so the two must not overlap.
  void destroy_qp(rdma_cm_id* id);

 private:
  void run(const Handler& handler, const Chore& chore);
  bool dispatch(const Handler& handler);

  Handle<rdma_event_channel> channel_;
  rt::Mutex fetching_;
  rt::Wakeup wakeup_;
  rt::Atomic<bool> stopping_;
  rt::Thread thread_;
};

// What an event that ends a connection means to the caller.
Error error_of(const CmEvent& event);

}  // namespace rtrs::transport
