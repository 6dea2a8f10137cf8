#pragma once

#include <rdma/rdma_cma.h>

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sim/targets/rtrs/scenario.hpp"

// As little of the verbs as a scripted peer needs, for one thread. Any call may be made to fail, so an int
// result is 0 or a positive errno.
namespace verbstorm::scenario::peer {

struct Domain;

class Connection {
 public:
  explicit Connection(rdma_cm_id* id) : id_(id) {}
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  [[nodiscard]] rdma_cm_id* id() const { return id_; }
  // The device has no immediate data, so each immediate travels as a SEND.
  [[nodiscard]] bool iwarp() const;
  // Makes the buffers, and keeps receives posted from now on.
  int start_receiving(std::size_t longest_message);
  // Messages are built here, and the other side may write here.
  std::span<std::byte> outbox() { return std::span(buffers_).first(longest_message_); }
  [[nodiscard]] std::uint32_t outbox_key() const { return region_->rkey; }
  [[nodiscard]] std::uint32_t shared_key() const;  // Of the port's memory.

  // A failure breaks the connection.
  void send(std::span<const std::byte> message);
  void send(std::uint32_t immediate, std::span<const std::byte> message);  // Of at most 8 bytes.
  void write(std::uint32_t immediate, std::span<const std::byte> bytes = {}, std::uint64_t address = 0,
             std::uint32_t key = 0);

  void put(std::span<const std::byte> bytes, std::uint64_t address, std::uint32_t key);  // With no immediate.

  std::size_t attempt = 0;  // On the server: which of the clients' attempts to connect it belongs to.
  bool greeted = false;     // The server expects no info request on it.
  bool joined = false;      // It has been accepted, by either side.
  bool broken = false;

 private:
  friend class Port;
  void post(ibv_send_wr request, std::span<const std::byte> bytes);
  int post_receive(std::size_t slot);
  std::span<std::byte> slot(std::size_t index);

  rdma_cm_id* id_;
  std::shared_ptr<Domain> domain_;
  ibv_cq* cq_ = nullptr;
  ibv_mr* region_ = nullptr;
  std::size_t receives_ = 0;
  std::size_t longest_message_ = 0;
  std::vector<std::byte> buffers_;
};

struct Arrival {
  Connection* connection = nullptr;
  std::optional<rdma_cm_event_type> event;  // Otherwise a message, unless the connection is broken.
  std::optional<std::uint32_t> immediate;
  std::vector<std::byte> bytes;  // Private data, or what was sent.
};

// An event channel and its connections, listeners among them.
class Port {
 public:
  // Each device gets access to so much memory, for the other side to write to.
  explicit Port(std::size_t shared_bytes = 0) : shared_(shared_bytes) {}
  ~Port();
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  int open();
  Connection* add();  // Null, with errno set, on failure.
  int create_qp(Connection& connection, std::size_t receives);
  void drop(Connection& connection);
  std::span<std::byte> shared() { return shared_; }

  // Nothing at the deadline, or once `wakeup` is readable.
  std::optional<Arrival> next(Time deadline, int wakeup = -1);

 private:
  std::optional<Arrival> take_event();
  std::optional<Arrival> take_completion(Connection& connection);
  void take_notice(Domain& domain);
  std::shared_ptr<Domain> domain_for(ibv_context* device);

  std::vector<std::byte> shared_;
  rdma_event_channel* channel_ = nullptr;
  std::list<Connection> connections_;
  bool device_left_ = false;
};

sockaddr_storage socket_address(const std::string& numeric, std::uint16_t port);

}  // namespace verbstorm::scenario::peer
