#include "sim/targets/rtrs/peer/port.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "rtrs/runtime/sync.hpp"

namespace verbstorm::scenario::peer {
namespace {

constexpr int remote_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

int last_errno() {
  return errno != 0 ? errno : EIO;
}

}  // namespace

// What the connections on one device share.
struct Domain {
  ~Domain() {
    if (region != nullptr) ibv_dereg_mr(region);
    if (channel != nullptr) ibv_destroy_comp_channel(channel);
    if (pd != nullptr) ibv_dealloc_pd(pd);
  }
  ibv_context* device = nullptr;
  ibv_pd* pd = nullptr;
  ibv_comp_channel* channel = nullptr;
  ibv_mr* region = nullptr;
};

Connection::~Connection() {
  if (joined) rdma_disconnect(id_);
  if (id_->qp != nullptr) rdma_destroy_qp(id_);
  if (region_ != nullptr) ibv_dereg_mr(region_);
  if (cq_ != nullptr) ibv_destroy_cq(cq_);
  domain_.reset();
  rdma_destroy_id(id_);
}

bool Connection::iwarp() const {
  return id_->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

std::uint32_t Connection::shared_key() const {
  return domain_->region->rkey;
}

std::span<std::byte> Connection::slot(std::size_t index) {
  return std::span(buffers_).subspan((index + 1) * longest_message_, longest_message_);
}

int Connection::start_receiving(std::size_t longest_message) {
  longest_message_ = longest_message;
  buffers_.resize((receives_ + 1) * longest_message);
  region_ = ibv_reg_mr(domain_->pd, buffers_.data(), buffers_.size(), remote_access);
  if (region_ == nullptr) return last_errno();
  for (std::size_t index = 0; index < receives_; ++index) {
    if (const int error = post_receive(index)) return error;
  }
  return 0;
}

// Sends have the id 0.
int Connection::post_receive(std::size_t index) {
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(slot(index).data()),
                static_cast<std::uint32_t>(longest_message_), region_->lkey};
  ibv_recv_wr request{.wr_id = index + 1, .sg_list = &entry, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return std::abs(ibv_post_recv(id_->qp, &request, &refused));
}

void Connection::post(ibv_send_wr request, std::span<const std::byte> bytes) {
  if (broken) return;
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()),
                region_->lkey};
  request.sg_list = &entry;
  request.num_sge = bytes.empty() ? 0 : 1;
  request.send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  broken = ibv_post_send(id_->qp, &request, &refused) != 0;
}

void Connection::send(std::span<const std::byte> message) {
  post({.opcode = IBV_WR_SEND}, message);
}

void Connection::send(std::uint32_t immediate, std::span<const std::byte> message) {
  const std::uint32_t big_endian = htobe32(immediate);
  std::vector<std::byte> bytes(iwarp() ? sizeof big_endian : 0);
  if (iwarp()) std::memcpy(bytes.data(), &big_endian, sizeof big_endian);
  std::ranges::copy(message, std::back_inserter(bytes));
  ibv_send_wr request{.opcode = iwarp() ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM, .send_flags = IBV_SEND_INLINE};
  request.imm_data = big_endian;
  post(request, bytes);
}

void Connection::write(std::uint32_t immediate, std::span<const std::byte> bytes, std::uint64_t address,
                       std::uint32_t key) {
  const std::uint32_t big_endian = htobe32(immediate);
  ibv_send_wr request{.opcode = iwarp() ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM};
  request.imm_data = big_endian;
  request.wr.rdma = {address, key};
  if (!iwarp() || !bytes.empty()) post(request, bytes);
  if (iwarp()) send(immediate, {});
}

void Connection::put(std::span<const std::byte> bytes, std::uint64_t address, std::uint32_t key) {
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
  request.wr.rdma = {address, key};
  post(request, bytes);
}

Port::~Port() {
  connections_.clear();
  if (channel_ != nullptr) rdma_destroy_event_channel(channel_);
}

int Port::open() {
  channel_ = rdma_create_event_channel();
  return channel_ == nullptr ? last_errno() : -rtrs::rt::runtime().set_nonblocking(channel_->fd);
}

Connection* Port::add() {
  rdma_cm_id* id = nullptr;
  return rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP) == 0 ? &connections_.emplace_back(id) : nullptr;
}

std::shared_ptr<Domain> Port::domain_for(ibv_context* device) {
  for (const Connection& connection : connections_) {
    if (connection.domain_ && connection.domain_->device == device) return connection.domain_;
  }
  auto domain = std::make_shared<Domain>();
  domain->device = device;
  domain->pd = ibv_alloc_pd(device);
  if (domain->pd == nullptr) return nullptr;
  domain->channel = ibv_create_comp_channel(device);
  if (domain->channel == nullptr || rtrs::rt::runtime().set_nonblocking(domain->channel->fd) != 0)
    return nullptr;
  if (shared_.empty()) return domain;
  domain->region = ibv_reg_mr(domain->pd, shared_.data(), shared_.size(), remote_access);
  return domain->region != nullptr ? domain : nullptr;
}

int Port::create_qp(Connection& connection, std::size_t receives) {
  connection.receives_ = receives;
  connection.domain_ = domain_for(connection.id_->verbs);
  if (!connection.domain_) return last_errno();
  const auto depth = static_cast<std::uint32_t>(receives);
  connection.cq_ = ibv_create_cq(connection.id_->verbs, static_cast<int>(3 * depth), nullptr,
                                 connection.domain_->channel, 0);
  if (connection.cq_ == nullptr) return last_errno();
  ibv_qp_init_attr attributes{.send_cq = connection.cq_,
                              .recv_cq = connection.cq_,
                              .cap = {2 * depth, depth, 1, 1, sizeof(std::uint32_t) + 8},
                              .qp_type = IBV_QPT_RC};
  if (rdma_create_qp(connection.id_, connection.domain_->pd, &attributes) != 0) return last_errno();
  return ibv_req_notify_cq(connection.cq_, 0);
}

void Port::drop(Connection& connection) {
  connections_.remove_if([&](const Connection& other) { return &other == &connection; });
  // librdmacm lets go of a removed device only when it next lists the devices.
  if (!device_left_) return;
  if (ibv_context** devices = rdma_get_devices(nullptr)) rdma_free_devices(devices);
}

std::optional<Arrival> Port::take_event() {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel_, &event) != 0) return std::nullopt;
  Arrival arrival{.event = event->event};
  const auto known = std::ranges::find(connections_, event->id, &Connection::id_);
  arrival.connection = known != connections_.end() ? &*known : &connections_.emplace_back(event->id);
  if (const auto* data = static_cast<const std::byte*>(event->param.conn.private_data)) {
    arrival.bytes.assign(data, data + event->param.conn.private_data_len);
  }
  device_left_ |= event->event == RDMA_CM_EVENT_DEVICE_REMOVAL;
  rdma_ack_cm_event(event);
  return arrival;
}

std::optional<Arrival> Port::take_completion(Connection& connection) {
  ibv_wc completion{};
  while (!connection.broken) {
    const int count = ibv_poll_cq(connection.cq_, 1, &completion);
    if (count == 0) return std::nullopt;
    connection.broken = count < 0 || completion.status != IBV_WC_SUCCESS;
    if (connection.broken || completion.wr_id == 0) continue;

    Arrival arrival{&connection};
    if (completion.opcode == IBV_WC_RECV) {
      const auto sent = connection.slot(completion.wr_id - 1).first(completion.byte_len);
      arrival.bytes.assign(sent.begin(), sent.end());
    }
    std::uint32_t big_endian = completion.imm_data;
    const bool in_payload = connection.iwarp() && arrival.bytes.size() >= sizeof big_endian;
    if (in_payload) std::memcpy(&big_endian, arrival.bytes.data(), sizeof big_endian);
    if (in_payload || (completion.wc_flags & IBV_WC_WITH_IMM) != 0) arrival.immediate = be32toh(big_endian);
    connection.broken = connection.post_receive(completion.wr_id - 1) != 0;
    return arrival;
  }
  return Arrival{&connection};
}

void Port::take_notice(Domain& domain) {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(domain.channel, &cq, &context) != 0) return;
  ibv_ack_cq_events(cq, 1);
  if (ibv_req_notify_cq(cq, 0) != 0) std::ranges::find(connections_, cq, &Connection::cq_)->broken = true;
}

std::optional<Arrival> Port::next(Time deadline, int wakeup) {
  rtrs::rt::Runtime& runtime = rtrs::rt::runtime();
  for (int idle_turns = 0; runtime.now() < deadline; ++idle_turns) {
    std::vector<pollfd> descriptors{{channel_->fd, POLLIN, 0}};
    std::vector<Domain*> domains;
    for (Connection& connection : connections_) {
      if (connection.cq_ == nullptr) continue;
      if (auto arrival = take_completion(connection)) return arrival;
      if (std::ranges::count(domains, connection.domain_.get()) > 0) continue;
      domains.push_back(connection.domain_.get());
      descriptors.push_back({connection.domain_->channel->fd, POLLIN, 0});
    }
    if (wakeup >= 0) descriptors.push_back({wakeup, POLLIN, 0});
    if (runtime.poll(descriptors, deadline) == 0 || (wakeup >= 0 && descriptors.back().revents != 0)) break;
    for (std::size_t at = 0; at < domains.size(); ++at) {
      if (descriptors[at + 1].revents != 0) take_notice(*domains[at]);
    }
    if (descriptors[0].revents != 0) {
      if (auto arrival = take_event()) return arrival;
    }
    // A fault may be failing the calls that would empty a readable descriptor.
    if (idle_turns > 16) runtime.sleep_until(runtime.now() + 50ms);
  }
  return std::nullopt;
}

sockaddr_storage socket_address(const std::string& numeric, std::uint16_t port) {
  sockaddr_storage storage{};
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (inet_pton(AF_INET, numeric.c_str(), &four.sin_addr) == 1) std::memcpy(&storage, &four, sizeof four);
  if (inet_pton(AF_INET6, numeric.c_str(), &six.sin6_addr) == 1) std::memcpy(&storage, &six, sizeof six);
  return storage;
}

}  // namespace verbstorm::scenario::peer
