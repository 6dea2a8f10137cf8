#pragma once

#include <rdma/rdma_cma.h>

#include "sim/fabric/verbs/objects.hpp"

// The connection manager's objects.
namespace verbstorm::fabric {

struct PrivateData {
  std::uint8_t size = 0;
  std::array<std::uint8_t, 255> bytes{};
};

// What one side tells the other of itself.
struct Offer {
  std::uint32_t qp_number = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t flow_control = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry_count = 0;
  std::uint8_t srq = 0;
};

struct Event : rdma_cm_event, Pooled {
  Event* next = nullptr;
  Id* subject = nullptr;
  Id* charged_to = nullptr;  // A request counts against its listener.
  bool fetched = false;
  PrivateData data;
};

struct EventChannel : rdma_event_channel, Pooled {
  std::uint32_t users = 0;
  Signal signal;
  Fifo<Event> events;
};

struct Id : rdma_cm_id, Pooled {
  enum class State : std::uint8_t {
    idle,
    bound,
    listening,
    resolving_address,
    address_resolved,
    resolving_route,
    route_resolved,
    request_sent,
    request_received,
    reply_sent,
    reply_received,
    connected,
    disconnect_sent,
    disconnect_received,
    timewait,
    closed,
    removed,
  };
  State state = State::idle;
  Ref<EventChannel> events_to;
  bool passive = false;
  bool silent = false;  // The kernel drops the events of a request until it has been accepted.
  bool reuse_address = false;
  bool ipv6_only = false;
  std::uint8_t ack_timeout = 17;  // 0.54 s, which follows from RoCE's packet lifetime.
  AckCount events;
  std::uint32_t backlog = 0;
  std::uint32_t waiting_requests = 0;

  Device* device = nullptr;
  Address local;
  Address remote;
  Route path;
  ibv_sa_path_rec path_record{};

  Ref<Qp> own_qp;

  Ref<Id> peer;
  Offer offer;
  Offer peer_offer;
  PrivateData data;  // Kept for sending again.
  std::uint8_t attempts = 0;
  bool asked_to_wait = false;  // The peer has the message, and its program has yet to answer.
  Time last_due{};
  Time deadline{};  // For resolving the address.
  TimerId timer = 0;

  [[nodiscard]] bool datagram() const { return qp_type == IBV_QPT_UD; }
};

struct Message : Pooled {
  enum class Type : std::uint8_t { request, reply, ready, reject, wait, disconnect, disconnect_reply };
  Type type = Type::request;
  Route route;
  Ref<Id> from;
  Ref<Id> to;
  rdma_port_space port_space{};
  bool datagram = false;
  Address source;
  Address destination;
  int reason = 0;
  Offer offer;
  PrivateData data;
  std::uint8_t attempts = 0;
  TimerId timer = 0;
};

}  // namespace verbstorm::fabric
