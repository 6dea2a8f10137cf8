#pragma once

#include "rtrs/transport/cm_thread.hpp"
#include "rtrs/transport/device.hpp"
#include "rtrs/transport/send_queue.hpp"

namespace rtrs::transport {

// What follows an immediate, or stands for it, fits one of these.
inline constexpr std::size_t receive_slot_size = 16;

struct Message {
  std::uint32_t immediate = 0;
  wire::Bytes payload;
  std::optional<std::uint32_t> invalidated;  // The key that the peer revoked just before.
};

// The most that is under way on one connection.
struct Load {
  std::size_t requests = 0;
  std::size_t receives_per_request = 1;
  std::size_t entries = 1;  // In the scatter list of a send.
};

// One connection's id, CQ and QP, as both sides need them. Any thread may send; one at a time may poll.
class Endpoint {
 public:
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  [[nodiscard]] rdma_cm_id& id() const { return *id_; }
  [[nodiscard]] std::size_t send_entries() const { return send_entries_; }
  [[nodiscard]] std::size_t inbox_size() const { return receives_ * receive_slot_size; }

  // The first thing that the peer sends on the service connection.
  Result<> expect_info(ibv_sge buffer);
  // `inbox` has inbox_size() bytes, or none if the peer sends nothing but immediates.
  Result<> start_receiving(std::span<std::byte> inbox, std::uint32_t lkey, bool sent_immediates);

  Result<> send(const Chain& chain) { return sends_.send(chain); }
  Result<> send_immediate(wire::ImmediateType type);
  // Handles one batch of completions, and returns its size. Failures go to failed().
  std::size_t poll();
  // For the poller: handles a batch, or arms the CQ. False once there is nothing to do until the next event.
  bool serve();
  // True if the poller was not already serving it.
  bool notified();

  bool has_backlog() { return sends_.has_backlog(); }

  // Handles what the CQ already holds. Nothing waits for flushes, which some devices never deliver.
  void drain();

 protected:
  explicit Endpoint(CmThread& cm) : cm_(cm) {}
  virtual ~Endpoint() = default;

  // With no channel, the CQ is for polling only.
  Result<> create_queues(const Device& device, ibv_comp_channel* channel, Load load);
  // Stops the QP, and tells the peer if `linked`.
  void disconnect(bool linked);
  void destroy_queues();

  virtual void received(const Message& message) = 0;
  virtual void received_info(std::size_t length) = 0;
  virtual void heard() = 0;  // Once for a batch that held a receive.
  virtual void failed(Error error) = 0;

  CmThread& cm_;
  Handle<rdma_cm_id> id_;

 private:
  // A work request's id points at one of these. A failed completion has no valid opcode to go by.
  struct Handler {
    void (Endpoint::*complete)(const ibv_wc&);
  };
  static const Handler send_handler;
  static const Handler receive_handler;
  static const Handler info_handler;

  std::size_t handle_batch();
  void complete_send(const ibv_wc& completion);
  void complete_receive(const ibv_wc& completion);
  void complete_info(const ibv_wc& completion);
  bool succeeded(const ibv_wc& completion);
  Result<> post_receives(std::size_t count);
  [[nodiscard]] std::span<std::byte> slot(std::uint64_t number) const;

  Handle<ibv_cq> cq_;
  ibv_qp* qp_ = nullptr;
  SendQueue sends_;
  std::size_t send_entries_ = 0;
  std::size_t batch_ = 0;
  unsigned sends_completed_ = 0;

  std::span<std::byte> inbox_;
  std::uint32_t inbox_key_ = 0;
  bool sent_immediates_ = false;
  std::size_t receives_ = 0;
  std::uint64_t receives_posted_ = 0;
  std::uint64_t receives_completed_ = 0;
  std::optional<std::uint32_t> invalidated_;

  bool broken_ = false;
  bool armed_ = false;
  bool serving_ = false;
};

}  // namespace rtrs::transport
