// What only a peer that breaks the rules can show: that a revoked key is really dead.

#include <rdma/rdma_verbs.h>

#include <algorithm>

#include "rtrs/device_tests/stack_fixture.hpp"
#include "rtrs/transport/device.hpp"
#include "rtrs/wire/handshake.hpp"

namespace rtrs::tests {
namespace {

// One connection, driven by hand. It sends its immediates in SENDs, which works on every device.
class RawClient {
 public:
  RawClient(const Address& server, std::size_t queue_depth, std::uint32_t chunk_size)
      : queue_depth_(queue_depth) {
    require(rdma_create_id(nullptr, &id_, nullptr, RDMA_PS_TCP));
    require(rdma_resolve_addr(id_, nullptr, const_cast<sockaddr*>(&server.raw()), 30000));
    require(rdma_resolve_route(id_, 30000));
    ibv_qp_init_attr attributes{.cap = {8, 8, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    require(rdma_create_qp(id_, nullptr, &attributes));
    region_ = rdma_reg_msgs(id_, buffer_.data(), buffer_.size());
    for (int i = 0; i < 8; ++i)
      require(rdma_post_recv(id_, nullptr, inbox().data(), inbox().size(), region_));
    const auto hello = wire::encode(wire::ConnectionRequest{
        .connection_count = 1, .first = true, .extensions = {.sent_immediates = true}});
    rdma_conn_param parameters{
        .private_data = hello.data(), .private_data_len = hello.size(), .retry_count = 7};
    require(rdma_connect(id_, &parameters));
    send(wire::encode_info_request("raw"));
    chunks = wire::decode_info_response(receive(), queue_depth, chunk_size).value();
  }
  ~RawClient() {
    rdma_disconnect(id_);
    rdma_destroy_qp(id_);
    rdma_dereg_mr(region_);
    rdma_destroy_id(id_);
  }

  void write(const wire::Descriptor& chunk, wire::Bytes bytes) {
    require(rdma_post_write(id_, nullptr, stage(bytes), bytes.size(), region_, 0, chunk.address, chunk.rkey));
  }
  // A write request in chunk 0.
  void request(Bytes data) {
    const auto offset = static_cast<std::uint32_t>(data.size());
    data.resize(offset + 4);
    wire::encode(std::span(data).subspan(offset), wire::RequestHeader{});
    write(chunks[0], data);
    const std::uint32_t immediate = htobe32(wire::encode(wire::RequestImmediate{0, offset}, queue_depth_));
    send(std::as_bytes(std::span(&immediate, 1)));
  }
  wire::Bytes receive() {
    ibv_wc completion{};
    require(!eventually([&] { return ibv_poll_cq(id_->recv_cq, 1, &completion) == 1; }));
    require(completion.status != IBV_WC_SUCCESS);
    return inbox().first(completion.byte_len);
  }

  std::vector<wire::Descriptor> chunks;

 private:
  static void require(int status) {
    if (status != 0) throw std::system_error(errno, std::generic_category(), "the raw client");
  }
  std::span<std::byte> inbox() { return std::span(buffer_).first(1024); }
  void* stage(wire::Bytes bytes) {
    std::ranges::copy(bytes, buffer_.data() + used_);
    return buffer_.data() + std::exchange(used_, used_ + bytes.size());
  }
  void send(wire::Bytes bytes) {
    require(rdma_post_send(id_, nullptr, stage(bytes), bytes.size(), region_, 0));
  }

  std::size_t queue_depth_;
  rdma_cm_id* id_ = nullptr;
  ibv_mr* region_ = nullptr;
  Bytes buffer_ = Bytes(8192);
  std::size_t used_ = 1024;
};

class Keys : public Stack {
 protected:
  std::unique_ptr<RawClient> connect() {
    server_options.heartbeat_interval = 1h;
    start_server();
    return std::make_unique<RawClient>(address().with_port(server_options.port), 8, 16 << 10);
  }
  bool path_fails() {
    return eventually([&] {
      const auto paths = server->paths();
      return paths.empty() || paths[0].state != PathState::connected;
    });
  }

  const Bytes data = pattern(64, 1);
  const Bytes scribble = Bytes(64, std::byte{0xEE});
};

TEST_F(Keys, AChunkCannotBeChangedWhileItIsServed) {
  const auto raw = connect();
  hold(true);
  raw->request(data);
  const Request request = next_held();
  raw->write(raw->chunks[0], scribble);
  EXPECT_TRUE(path_fails());
  EXPECT_TRUE(std::ranges::equal(request.data(), data));
}

// The control for the test above: the same write does land when nothing revokes the key.
TEST_F(Keys, WithoutAlwaysInvalidateItCan) {
  server_options.always_invalidate = false;
  const auto raw = connect();
  hold(true);
  raw->request(data);
  const Request request = next_held();
  raw->write(raw->chunks[0], scribble);
  EXPECT_TRUE(eventually([&] { return std::ranges::equal(request.data(), scribble); }));
}

TEST_F(Keys, TheNewKeyWorksAndTheOldOneStaysDead) {
  const auto raw = connect();
  const wire::Descriptor stale = raw->chunks[0];
  for (int round = 0; round < 2; ++round) {
    raw->request(data);
    raw->chunks[0].rkey = wire::decode_rkey_response(raw->receive().subspan(4)).value().rkey;
    EXPECT_NE(raw->chunks[0].rkey, stale.rkey);
  }
  raw->write(stale, scribble);
  EXPECT_TRUE(path_fails());
}

}  // namespace
}  // namespace rtrs::tests
