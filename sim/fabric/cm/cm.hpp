#pragma once

#include "sim/fabric/verbs/verbs.hpp"

// Simulated librdmacm, and the kernel's connection managers beneath it. The conventions are those of
// verbs.hpp.
namespace verbstorm::fabric {

// cm_events.cpp
rdma_event_channel* create_event_channel(World& world);
void destroy_event_channel(World& world, EventChannel& channel);
int get_cm_event(World& world, EventChannel& channel, rdma_cm_event*& event);
int ack_cm_event(World& world, Event& event);
int migrate_id(World& world, Id& id, EventChannel& channel);
void set_channel(Id& id, EventChannel& channel);
// Null if the event is dropped.
Event* announce(World& world, Id& id, rdma_cm_event_type type, int status = 0);
void announce_request(World& world, Id& listener, Id& child, const PrivateData& data, std::size_t padded);
// Adds what the peer said, padded with zeros to at least `padded` bytes.
void describe_peer(Event* event, const PrivateData& data, std::size_t padded);
// Drops the id's unfetched events, with the requests that they bring.
void purge_events(World& world, Id& id);

// cm_ids.cpp
ibv_context** get_devices(World& world, int* count);
int create_id(World& world, EventChannel& channel, rdma_cm_id*& id, void* user, rdma_port_space space);
int destroy_id(World& world, Id& id);
int set_option(World& world, Id& id, int level, int name, void* value, std::size_t size);
void attach(Id& id, Device& device);
// Shows the program the id's device and addresses.
int publish(World& world, Id& id);
// What the kernel does when it lets go of an id: tells the peer, and frees the port.
void abandon(World& world, Id& id);
void forget_device(World& world, Device& device);
// The error for a call that the id's state does not allow.
int wrong_state(const Id& id);

// cm_addresses.cpp
int bind_addr(World& world, Id& id, sockaddr* address);
int resolve_addr(World& world, Id& id, sockaddr* source, sockaddr* destination, int timeout_ms);
int resolve_route(World& world, Id& id, int timeout_ms);
int listen(World& world, Id& id, int backlog);
Id* find_listener(World& world, rdma_port_space space, const Address& address);

// cm_qp.cpp
Qp* qp_of(const Id& id);
ibv_ah_attr address_vector(World& world, const Id& id);
int init_qp_attr(World& world, Id& id, ibv_qp_attr& attributes, int& mask);
int move_qp(World& world, Id& id, std::initializer_list<ibv_qp_state> states);
int create_id_qp(World& world, Id& id, Pd* pd, ibv_qp_init_attr& attributes);
int create_id_qp_ex(World& world, Id& id, ibv_qp_init_attr_ex& attributes);
void destroy_id_qp(World& world, rdma_cm_id* id);
int create_id_srq(World& world, Id& id, Pd* pd, ibv_srq_init_attr& attributes);
void destroy_id_srq(World& world, Id& id);

// cm_connect.cpp
int connect(World& world, Id& id, rdma_conn_param* parameters);
int accept(World& world, Id& id, rdma_conn_param* parameters);
int reject(World& world, Id& id, const void* data, std::uint8_t size);
int establish(World& world, Id& id);
int notify(World& world, Id& id, ibv_event_type event);
int disconnect(World& world, Id& id);
// The kernel's half of it, which leaves the QP alone.
int send_disconnect(World& world, Id& id);
// A message from `id` to its peer, yet to be sent.
Message& compose(World& world, Id& id, Message::Type type);
// The same in answer to a message that no id takes.
Message& compose_answer(World& world, const Message& asked, Message::Type type);
// When a message sent now arrives: those of one id stay in order.
Time arrival_time(World& world, const Message& message);
Id* addressee(World& world, const Message& message);
// Makes and announces the id for a request, unless the listener's backlog is full.
bool admit(World& world, Id& listener, const Message& request, std::size_t padded);

// The two connection managers: InfiniBand's, which RoCE uses, and iWARP's.
struct Transport {
  int (*connect)(World& world, Id& id);
  int (*accept)(World& world, Id& id);
  int (*reject)(World& world, Id& id);
  int (*disconnect)(World& world, Id& id);
  void (*abandon)(World& world, Id& id);
};
extern const Transport infiniband_cm;
extern const Transport iwarp_cm;
inline const Transport& transport(const World& world) {
  return world.profile.iwarp ? iwarp_cm : infiniband_cm;
}

// cm_infiniband.cpp
int send_ready(World& world, Id& id);

// cm_iwarp.cpp
inline constexpr std::uint8_t tcp_retries = 15;
Duration tcp_backoff(std::uint8_t attempts);
// Closes the connection, if any, that the QP carries. The QP's own state stays as it is.
void end_stream(World& world, Qp& qp);
// On iWARP, a call that would end a connection first waits for its attempt to end.
void await_attempt(World& world, Id& id);

}  // namespace verbstorm::fabric
