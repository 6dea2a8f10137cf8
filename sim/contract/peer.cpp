#include "sim/contract/peer.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <system_error>
#include <thread>

namespace verbstorm::contract {
namespace {

using namespace std::chrono_literals;

template <typename Condition>
bool comes_true(std::chrono::milliseconds limit, Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

template <typename Object, typename Destroy>
void destroy(Object*& object, Destroy function) {
  if (object != nullptr) function(std::exchange(object, nullptr));
}

}  // namespace

SocketAddress::SocketAddress(const std::string& host, std::uint16_t port_number) {
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port_number)};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port_number)};
  if (inet_pton(AF_INET, host.c_str(), &four.sin_addr) == 1) {
    std::memcpy(&storage, &four, sizeof four);
  } else {
    require(inet_pton(AF_INET6, host.c_str(), &six.sin6_addr) == 1, "inet_pton");
    std::memcpy(&storage, &six, sizeof six);
  }
}

int error_of(int result) {
  return result == 0 ? 0 : errno;
}

void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

bool is_readable(int descriptor, std::chrono::milliseconds limit) {
  pollfd wanted{descriptor, POLLIN, 0};
  return ::poll(&wanted, 1, static_cast<int>(limit.count())) == 1;
}

Peer::Peer() : channel(rdma_create_event_channel()) {
  require(channel != nullptr, "rdma_create_event_channel");
}

Peer::~Peer() {
  release();
  rdma_destroy_event_channel(channel);
}

CmEvent Peer::expect(rdma_cm_event_type type) {
  if (!has_event(patience)) throw std::runtime_error(fmt::format("no {} came", rdma_event_str(type)));
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event");
  CmEvent copy{*event, {}};
  if (const rdma_conn_param& said = event->param.conn; said.private_data != nullptr) {
    copy.data.assign(static_cast<const char*>(said.private_data), said.private_data_len);
  }
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) id = event->id;
  rdma_ack_cm_event(event);
  if (copy.event.event != type) {
    throw std::runtime_error(fmt::format("{} ({}) came instead of {}", rdma_event_str(copy.event.event),
                                         copy.event.status, rdma_event_str(type)));
  }
  return copy;
}

bool Peer::gets_async(ibv_event_type type, std::chrono::milliseconds limit) {
  ibv_async_event event{};
  while (is_readable(context->async_fd, limit) && ibv_get_async_event(context, &event) == 0) {
    ibv_ack_async_event(&event);
    if (event.event_type == type) return true;
  }
  return false;
}

void Peer::make_resources(ibv_context* on_context, const QpOptions& options) {
  context = on_context;
  gets_async(IBV_EVENT_DEVICE_FATAL, 0ms);  // Empties the queue of what an earlier test left.
  require((pd = ibv_alloc_pd(context)) != nullptr, "ibv_alloc_pd");
  require((cq_channel = ibv_create_comp_channel(context)) != nullptr, "ibv_create_comp_channel");
  require((cq = ibv_create_cq(context, options.cq_size, this, cq_channel, 0)) != nullptr, "ibv_create_cq");
  const unsigned access = all_access & ~(on(Device::siw) ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0U);
  require((mr = ibv_reg_mr(pd, buffer.data(), buffer.size(), access)) != nullptr, "ibv_reg_mr");
  if (!options.shared_receives) return;
  ibv_srq_init_attr attributes{.attr = {.max_wr = options.depth, .max_sge = options.sges}};
  require((srq = ibv_create_srq(pd, &attributes)) != nullptr, "ibv_create_srq");
}

ibv_qp_init_attr Peer::qp_attributes(const QpOptions& options, ibv_qp_type type) const {
  return {.send_cq = cq,
          .recv_cq = cq,
          .srq = srq,
          .cap = {options.depth, options.depth, options.sges, options.sges, 16},
          .qp_type = type};
}

int Peer::make_qp(const QpOptions& options) {
  make_resources(id->verbs, options);
  ibv_qp_init_attr attributes = qp_attributes(options, id->qp_type);
  const int error = error_of(rdma_create_qp(id, pd, &attributes));
  qp = id->qp;
  cap = attributes.cap;
  return error;
}

void Peer::destroy_qp() {
  if (id != nullptr && id->qp != nullptr) {
    rdma_destroy_qp(id);
    qp = nullptr;
  }
  destroy(qp, ibv_destroy_qp);
}

void Peer::destroy_id() {
  destroy(id, rdma_destroy_id);
}

void Peer::release() {
  destroy_qp();
  destroy(srq, ibv_destroy_srq);
  destroy(mr, ibv_dereg_mr);
  destroy(cq, ibv_destroy_cq);
  destroy(cq_channel, ibv_destroy_comp_channel);
  destroy(pd, ibv_dealloc_pd);
  destroy_id();
  destroy(listener, rdma_destroy_id);
}

ibv_qp_state Peer::state() {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  require(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &initial) == 0, "ibv_query_qp");
  return attributes.qp_state;
}

bool Peer::reaches(ibv_qp_state wanted) {
  return comes_true(patience, [&] { return state() == wanted; });
}

int Peer::move_to_error() {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  return ibv_modify_qp(qp, &attributes, IBV_QP_STATE);
}

ibv_sge Peer::sge(std::uint32_t length, std::size_t offset) {
  return {reinterpret_cast<std::uintptr_t>(&buffer[offset]), length, mr->lkey};
}

int Peer::receive(std::uint64_t wr_id, std::uint32_t length, std::size_t offset) {
  ibv_sge entry = sge(length, offset);
  ibv_recv_wr wr{.wr_id = wr_id, .sg_list = &entry, .num_sge = length == 0 ? 0 : 1};
  ibv_recv_wr* bad = nullptr;
  return srq != nullptr ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);
}

ibv_send_wr Peer::request(ibv_wr_opcode opcode, std::uint64_t wr_id, std::uint32_t length,
                          const Peer* target) {
  sge_ = sge(length);
  ibv_send_wr wr{.wr_id = wr_id,
                 .sg_list = &sge_,
                 .num_sge = length == 0 ? 0 : 1,
                 .opcode = opcode,
                 .send_flags = IBV_SEND_SIGNALED};
  if (target != nullptr)
    wr.wr.rdma = {reinterpret_cast<std::uintptr_t>(target->buffer.data()), target->mr->rkey};
  return wr;
}

int Peer::post(ibv_send_wr wr) {
  ibv_send_wr* bad = nullptr;
  return ibv_post_send(qp, &wr, &bad);
}

std::optional<ibv_wc> Peer::poll(std::chrono::milliseconds limit) {
  ibv_wc wc{};
  return comes_true(limit, [&] { return ibv_poll_cq(cq, 1, &wc) == 1; }) ? std::optional(wc) : std::nullopt;
}

ibv_wc Peer::completion() {
  const std::optional<ibv_wc> wc = poll(patience);
  if (!wc) throw std::runtime_error("no completion came");
  return *wc;
}

void Peer::fill(std::string_view text, std::size_t offset) {
  std::ranges::copy(text, &buffer[offset]);
}

std::string Peer::text(std::size_t length, std::size_t offset) const {
  return {&buffer[offset], length};
}

void Pair::listen(const std::string& host) {
  SocketAddress address(host.empty() ? network().address(server_end) : host, port);
  require(rdma_create_id(server.channel, &server.listener, &server, port_space) == 0, "rdma_create_id");
  require(rdma_bind_addr(server.listener, address.get()) == 0, "rdma_bind_addr");
  require(rdma_listen(server.listener, 8) == 0, "rdma_listen");
}

int Pair::start_resolving(int timeout_ms, bool give_source) {
  SocketAddress source(network().address(client_end));
  SocketAddress destination(network().address(server_end), port);
  require(rdma_create_id(client.channel, &client.id, &client, port_space) == 0, "rdma_create_id");
  return error_of(
      rdma_resolve_addr(client.id, give_source ? source.get() : nullptr, destination.get(), timeout_ms));
}

void Pair::resolve() {
  require(start_resolving() == 0, "rdma_resolve_addr");
  client.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  require(rdma_resolve_route(client.id, 20'000) == 0, "rdma_resolve_route");
  client.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

CmEvent Pair::request(const QpOptions& options) {
  if (server.listener == nullptr) listen();
  resolve();
  require(client.make_qp(options) == 0, "the client's rdma_create_qp");
  require(rdma_connect(client.id, &parameters) == 0, "rdma_connect");
  return server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
}

CmEvent Pair::accept(const QpOptions& options) {
  require(server.make_qp(options) == 0, "the server's rdma_create_qp");
  require(rdma_accept(server.id, &parameters) == 0, "rdma_accept");
  CmEvent established = client.expect(RDMA_CM_EVENT_ESTABLISHED);
  if (port_space == RDMA_PS_TCP) server.expect(RDMA_CM_EVENT_ESTABLISHED);
  return established;
}

void Pair::connect(const QpOptions& options) {
  request(options);
  accept(options);
}

}  // namespace verbstorm::contract
