#pragma once

#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "sim/contract/bench.hpp"

// Plain rdma-core calls, bundled so that a test reads as what it is about. A step that is only set-up throws
// if it fails.
namespace verbstorm::contract {

// Its own, so that two runs can share a machine.
inline const auto port = static_cast<std::uint16_t>(10000 + ::getpid() % 10000);
inline constexpr unsigned all_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;

struct SocketAddress {
  explicit SocketAddress(const std::string& host, std::uint16_t port_number = 0);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  sockaddr_storage storage{};
};

// The errno of a call to librdmacm, or 0.
int error_of(int result);
void require(bool succeeded, const char* what);
bool is_readable(int descriptor, std::chrono::milliseconds limit);

// An event that has been acked.
struct CmEvent {
  rdma_cm_event event;
  std::string data;
};

struct QpOptions {
  std::uint32_t depth = 16;
  int cq_size = 256;
  std::uint32_t sges = 2;
  bool shared_receives = false;
};

// One side of a connection, and all that it owns.
class Peer {
 public:
  Peer();
  ~Peer();
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  // Throws unless the next event is of this type.
  CmEvent expect(rdma_cm_event_type type);
  bool has_event(std::chrono::milliseconds limit = a_while()) { return is_readable(channel->fd, limit); }
  // Skips others until one of this type comes.
  bool gets_async(ibv_event_type type, std::chrono::milliseconds limit = patience);

  void make_resources(ibv_context* on_context, const QpOptions& options);
  ibv_qp_init_attr qp_attributes(const QpOptions& options, ibv_qp_type type) const;
  int make_qp(const QpOptions& options = {});
  void destroy_qp();
  void destroy_id();
  void release();

  ibv_qp_state state();
  bool reaches(ibv_qp_state wanted);
  int move_to_error();

  ibv_sge sge(std::uint32_t length, std::size_t offset = 0);
  int receive(std::uint64_t wr_id, std::uint32_t length = 64, std::size_t offset = 0);
  // A signalled request for the start of the buffer, aimed at the start of `target`'s.
  ibv_send_wr request(ibv_wr_opcode opcode, std::uint64_t wr_id, std::uint32_t length,
                      const Peer* target = nullptr);
  int post(ibv_send_wr wr);
  int send(std::uint64_t wr_id, std::uint32_t length = 8) {
    return post(request(IBV_WR_SEND, wr_id, length));
  }
  std::optional<ibv_wc> poll(std::chrono::milliseconds limit = a_while());
  // Throws if none comes.
  ibv_wc completion();

  void fill(std::string_view text, std::size_t offset = 0);
  [[nodiscard]] std::string text(std::size_t length, std::size_t offset = 0) const;

  rdma_event_channel* channel = nullptr;
  rdma_cm_id* listener = nullptr;
  rdma_cm_id* id = nullptr;
  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  ibv_comp_channel* cq_channel = nullptr;
  ibv_cq* cq = nullptr;
  ibv_srq* srq = nullptr;
  ibv_qp* qp = nullptr;
  ibv_mr* mr = nullptr;
  ibv_qp_cap cap{};
  std::vector<char> buffer = std::vector<char>(16384);

 private:
  ibv_sge sge_{};
};

// A client and a server on their own bench.
class Pair : public testing::Test {
 protected:
  explicit Pair(std::optional<NetworkShape> own_network = std::nullopt) : bench(own_network) {}

  void listen(const std::string& host = "");
  int start_resolving(int timeout_ms = 20'000, bool give_source = true);
  void resolve();
  // Goes as far as the server's CONNECT_REQUEST.
  CmEvent request(const QpOptions& options = {});
  // Returns the client's ESTABLISHED.
  CmEvent accept(const QpOptions& options = {});
  void connect(const QpOptions& options = {});
  Network& network() { return bench.network(); }

  Bench bench;
  Peer server;
  Peer client;
  rdma_port_space port_space = RDMA_PS_TCP;
  rdma_conn_param parameters{
      .responder_resources = 4, .initiator_depth = 4, .retry_count = 7, .rnr_retry_count = 7};
};

template <typename Result>
bool is_blocked(const std::future<Result>& call) {
  return call.wait_for(a_while()) == std::future_status::timeout;
}

}  // namespace verbstorm::contract
