#include "rtrs/transport/endpoint.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

namespace rtrs::transport {
namespace {

constexpr std::size_t max_batch = 32;
constexpr std::size_t min_batch = 4;
// Room for heartbeats, their acknowledgements and the handshake.
constexpr std::size_t control_messages = 4;
constexpr std::size_t longest_chain = 3;

template <typename Handler>
std::uint64_t wr_id(const Handler& handler) {
  return reinterpret_cast<std::uintptr_t>(&handler);
}

}  // namespace

const Endpoint::Handler Endpoint::send_handler{&Endpoint::complete_send};
const Endpoint::Handler Endpoint::receive_handler{&Endpoint::complete_receive};
const Endpoint::Handler Endpoint::info_handler{&Endpoint::complete_info};

Result<> Endpoint::create_queues(const Device& device, ibv_comp_channel* channel, Load load) {
  ibv_pd* const pd = device.pd.get();
  const std::size_t limit = std::min(device.max_queue, device.max_completions / 2);
  batch_ = std::clamp(load.requests, min_batch, max_batch);
  // Receives are replaced after each batch, and must never run out: iWARP has no retry for that.
  receives_ = std::min(load.requests * load.receives_per_request + batch_ + control_messages, limit - 1);
  send_entries_ = std::min<std::size_t>(load.entries, device.max_entries);
  const auto sends = static_cast<unsigned>(std::min(2 * load.requests + control_messages, limit));
  const auto receives = static_cast<unsigned>(receives_ + 1);

  // A failing QP completes everything on both its queues, signalled or not.
  const auto completions = static_cast<int>(sends + receives);
  RTRS_TRY(adopt(cq_, ibv_create_cq(id_->verbs, completions, this, channel, 0), "ibv_create_cq"));
  ibv_qp_init_attr attributes{.send_cq = cq_.get(),
                              .recv_cq = cq_.get(),
                              .cap = {.max_send_wr = sends,
                                      .max_recv_wr = receives,
                                      .max_send_sge = static_cast<unsigned>(send_entries_),
                                      .max_recv_sge = 1,
                                      .max_inline_data = max_inline},
                              .qp_type = IBV_QPT_RC};
  RTRS_TRY(check_cm(rdma_create_qp(id_.get(), pd, &attributes), "rdma_create_qp"));
  qp_ = id_->qp;
  sends_.open(qp_, sends, longest_chain * (load.requests + max_batch), wr_id(send_handler));
  if (channel == nullptr) return {};
  return check_verb(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq");
}

void Endpoint::disconnect(bool linked) {
  if (qp_ == nullptr) return;
  sends_.close();
  if (linked && rdma_disconnect(id_.get()) == 0) return;
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  // If this fails too, destroying the QP stops it.
  ibv_modify_qp(qp_, &attributes, IBV_QP_STATE);
}

void Endpoint::destroy_queues() {
  if (std::exchange(qp_, nullptr) != nullptr) cm_.destroy_qp(id_.get());
  cq_.reset();
}

Result<> Endpoint::expect_info(ibv_sge buffer) {
  ibv_recv_wr request{.wr_id = wr_id(info_handler), .sg_list = &buffer, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_recv(qp_, &request, &refused);
  return check_post(error, refused, "ibv_post_recv");
}

Result<> Endpoint::start_receiving(std::span<std::byte> inbox, std::uint32_t lkey, bool sent_immediates) {
  inbox_ = inbox;
  inbox_key_ = lkey;
  sent_immediates_ = sent_immediates;
  while (receives_posted_ < receives_)
    RTRS_TRY(post_receives(std::min(max_batch, receives_ - receives_posted_)));
  return {};
}

// Receives complete in the order they were posted, so the slots form a ring.
std::span<std::byte> Endpoint::slot(std::uint64_t number) const {
  return inbox_.empty() ? inbox_ : inbox_.subspan(number % receives_ * receive_slot_size, receive_slot_size);
}

Result<> Endpoint::post_receives(std::size_t count) {
  std::array<ibv_sge, max_batch> entries;
  std::array<ibv_recv_wr, max_batch> requests;
  for (std::size_t i = 0; i < count; ++i) {
    entries[i] = entry(slot(receives_posted_++), inbox_key_);
    requests[i] = {.wr_id = wr_id(receive_handler),
                   .next = i + 1 < count ? &requests[i + 1] : nullptr,
                   .sg_list = &entries[i],
                   .num_sge = inbox_.empty() ? 0 : 1};
  }
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_recv(qp_, requests.data(), &refused);
  return check_post(error, refused, "ibv_post_recv");
}

Result<> Endpoint::send_immediate(wire::ImmediateType type) {
  Chain chain(sent_immediates_);
  chain.write_with_immediate(wire::immediate(type));
  return send(chain);
}

bool Endpoint::notified() {
  ibv_ack_cq_events(cq_.get(), 1);
  armed_ = false;
  return !std::exchange(serving_, true);
}

bool Endpoint::serve() {
  if (poll() > 0) return true;
  if (armed_ || broken_) return serving_ = false;
  // A completion that came before the CQ was armed raises no event, so it is polled once more.
  const auto armed = check_verb(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq");
  if (!armed) failed(armed.error());
  return armed_ = true;
}

std::size_t Endpoint::poll() {
  const std::uint64_t before = receives_completed_;
  const std::size_t count = handle_batch();
  Result<> outcome;
  if (receives_completed_ != before && !broken_) {
    heard();
    outcome = post_receives(receives_completed_ - before);
  }
  if (outcome && (count > 1 || sends_completed_ > 0))
    outcome = sends_.release(std::exchange(sends_completed_, 0));
  if (!outcome) {
    broken_ = true;
    failed(outcome.error());
  }
  return count;
}

void Endpoint::drain() {
  while (qp_ != nullptr && handle_batch() > 0) continue;
}

std::size_t Endpoint::handle_batch() {
  std::array<ibv_wc, max_batch> completions;
  const int count = ibv_poll_cq(cq_.get(), static_cast<int>(batch_), completions.data());
  if (count < 0) {
    broken_ = true;
    failed({EIO, "ibv_poll_cq"});
    return 0;
  }
  if (count > 1) sends_.hold();
  for (const ibv_wc& completion : std::span(completions).first(static_cast<std::size_t>(count))) {
    const auto* handler = reinterpret_cast<const Handler*>(completion.wr_id);
    (this->*handler->complete)(completion);
  }
  return static_cast<std::size_t>(count);
}

// A flush counts as a failure too: a QP can go to error with no other completion and no CM event.
bool Endpoint::succeeded(const ibv_wc& completion) {
  if (completion.status == IBV_WC_SUCCESS) return !broken_;
  if (!std::exchange(broken_, true)) {
    failed({ECONNRESET,
            completion.status == IBV_WC_WR_FLUSH_ERR ? "a flushed completion" : "a failed completion"});
  }
  return false;
}

void Endpoint::complete_send(const ibv_wc& completion) {
  if (succeeded(completion)) ++sends_completed_;
}

void Endpoint::complete_info(const ibv_wc& completion) {
  if (succeeded(completion)) received_info(completion.opcode == IBV_WC_RECV ? completion.byte_len : 0);
}

void Endpoint::complete_receive(const ibv_wc& completion) {
  if (!succeeded(completion)) return;
  const wire::Bytes buffer = slot(receives_completed_++);
  Message message;
  if (completion.opcode == IBV_WC_RECV) {
    message.payload = buffer.first(std::min<std::size_t>(completion.byte_len, buffer.size()));
  }
  std::uint32_t big_endian = completion.imm_data;
  if (sent_immediates_ && message.payload.size() >= sizeof big_endian) {
    std::memcpy(&big_endian, message.payload.data(), sizeof big_endian);
    message.payload = message.payload.subspan(sizeof big_endian);
  } else if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0) {
    // rxe reports an invalidation with the kernel's flag, which is IBV_WC_IP_CSUM_OK here.
    if ((completion.wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)) != 0)
      invalidated_ = completion.invalidated_rkey;
    return;
  }
  message.immediate = be32toh(big_endian);
  message.invalidated = std::exchange(invalidated_, std::nullopt);
  if (wire::immediate_type(message.immediate) == wire::ImmediateType::heartbeat) {
    if (const auto sent = send_immediate(wire::ImmediateType::heartbeat_ack); !sent) failed(sent.error());
  }
  received(message);
}

}  // namespace rtrs::transport
