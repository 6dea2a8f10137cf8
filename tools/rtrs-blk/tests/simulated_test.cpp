// The libraries through their public interface, on simulated devices, with a disk that the test can stall.
#include <gmock/gmock.h>
#include <rdma/rdma_cma.h>

#include <csignal>
#include <future>
#include <rtrs/rnbd.hpp>
#include <verbstorm/testing.hpp>

#include "rtrs/rnbd/testing/scratch.hpp"

namespace verbstorm::blk {
namespace {

using namespace std::chrono_literals;
using rtrs::rnbd::Access;
using rtrs::rnbd::Client;
using rtrs::rnbd::testing::eventually;
using ::testing::HasSubstr;

// Long enough for a stack that does not wait to get on with it.
constexpr auto head_start = 300ms;

class Simulated : public FabricTest, public ::testing::WithParamInterface<const char*> {
 protected:
  Simulated() : FabricTest({.profile = GetParam(), .paths = 2}) {}
  void SetUp() override {
    for (const char* name : {"disk", "other"}) scratch.put(name, std::string(4096, '.'));
    server = serve(server_options);
  }
  void TearDown() override {
    scratch.release_write();
    scratch.release_syncs();
    lose(0);
    client.reset();
    server.reset();
  }

  std::unique_ptr<rtrs::rnbd::Server> serve(const rtrs::ServerOptions& options) {
    const auto note = [this](const std::string& line) {
      const std::lock_guard lock(mutex_);
      log_ += line + "\n";
    };
    return rtrs::rnbd::Server::open(options, {.folder = scratch.exported(), .log = note}).value();
  }
  std::string log() {
    const std::lock_guard lock(mutex_);
    return log_;
  }
  rtrs::PathAddress path(int number) {
    return *rtrs::PathAddress::parse("ip:" + address(Side::client, number) +
                                     "@ip:" + address(Side::server, number));
  }
  rtrs::ClientOptions options(int first_path = 0) {
    return {
        .name = "s" + std::to_string(++sessions_), .paths = {path(first_path)}, .disconnect_timeout = 50ms};
  }
  void lose(int percent) {
    for (const Side side : {Side::client, Side::server}) set_loss(side, percent, 0);
  }

  static std::future<int> start_write(Client& writer, const std::string& block) {
    const auto done = std::make_shared<std::promise<int>>();
    const auto sent =
        writer.write_durably(writer.session().get_permit().value(), 0, {std::as_bytes(std::span(block))},
                             [done](int error) { done->set_value(error); });
    if (!sent) done->set_value(sent.error().code);
    return done->get_future();
  }
  // Under another permit than the next write will get.
  std::future<int> stall_older_write() {
    const rtrs::Permit lowest = client->session().get_permit().value();
    scratch.stall_next_write();
    std::future<int> written = start_write(*client, older);
    EXPECT_TRUE(scratch.a_write_is_stalled());
    return written;
  }
  // Runs `write_newer` while the older write is stalled, and for as long after as it needs.
  void expect_newer_to_stay(const std::function<int()>& write_newer) {
    std::future<int> written = std::async(std::launch::async, write_newer);
    written.wait_for(head_start);
    scratch.release_write();
    EXPECT_EQ(written.get(), 0);
    lose(0);
    client.reset();
    server.reset();
    EXPECT_EQ(scratch.get("disk").front(), newer.front());
  }
  int write_in_new_session(const rtrs::ClientOptions& session, Access access) {
    rtrs::Result<std::unique_ptr<Client>> second;
    EXPECT_TRUE(eventually([&] { return (second = Client::open(session, "disk", access)).has_value(); }));
    return second ? start_write(**second, newer).get() : second.error().code;
  }

  const std::string older = std::string(4096, 'A');
  const std::string newer = std::string(4096, 'B');
  rtrs::rnbd::testing::Scratch scratch;
  rtrs::ServerOptions server_options{.listen = {*rtrs::Address::parse("ip:0.0.0.0")},
                                     .queue_depth = 8,
                                     .chunk_size = 16 << 10,
                                     .max_memory = 4 * 8 * 16 << 10};
  std::unique_ptr<rtrs::rnbd::Server> server;
  std::unique_ptr<Client> client;

 private:
  std::mutex mutex_;
  std::string log_;
  int sessions_ = 0;
};

TEST_P(Simulated, AnAbortedWriteDoesNotUndoOneOnTheNextPath) {
  client = Client::open(options(), "disk", Access::read_write).value();
  std::future<int> aborted = stall_older_write();
  lose(100);
  ASSERT_TRUE(client->session().remove_path(0));
  EXPECT_EQ(aborted.get(), ECONNABORTED);
  expect_newer_to_stay([&] {
    EXPECT_TRUE(client->session().add_path(path(1)));
    EXPECT_TRUE(client->wait_until_open(30s));
    return start_write(*client, newer).get();
  });
}

TEST_P(Simulated, AWriteInFlightAtTheCloseDoesNotUndoTheNextSessions) {
  client = Client::open(options(), "disk", Access::read_write).value();
  const std::future<int> in_flight = stall_older_write();
  const auto closing = std::async(std::launch::async, [&] { client.reset(); });
  expect_newer_to_stay([&] {
    const int error = write_in_new_session(options(1), Access::read_write);
    closing.wait();
    return error;
  });
}

TEST_P(Simulated, AMigrationWaitsForTheLostWritersWrite) {
  client = Client::open(options(), "disk", Access::read_write).value();
  const std::future<int> aborted = stall_older_write();
  lose(100);
  client->session().close();
  expect_newer_to_stay([&] { return write_in_new_session(options(1), Access::migration); });
}

TEST_P(Simulated, AStuckFileHoldsUpNoSessionOfAnother) {
  client = Client::open(options(), "disk", Access::read_write).value();
  const std::future<int> aborted = stall_older_write();
  lose(100);
  client->session().close();
  EXPECT_EQ(start_write(*Client::open(options(1), "other", Access::read_write).value(), newer).get(), 0);
}

TEST_P(Simulated, ACloseThatIsSentAgainStillReportsItsFailedSync) {
  rtrs::ClientOptions both = options();
  both.paths.push_back(path(1));
  client = Client::open(both, "disk", Access::read_write).value();
  std::promise<int> written;
  ASSERT_TRUE(client->write(client->session().get_permit().value(), 0, {std::as_bytes(std::span(newer))},
                            [&](int error) { written.set_value(error); }));
  ASSERT_EQ(written.get_future().get(), 0);
  scratch.hold_syncs();
  scratch.fail_next_sync();
  auto closed = std::async(std::launch::async, [&] { return client->close(); });
  EXPECT_TRUE(scratch.a_sync_is_held());
  EXPECT_TRUE(client->session().disconnect_path(0));
  EXPECT_EQ(client->session().paths().at(1).failovers, 1U);
  scratch.release_syncs();
  const rtrs::Result<> outcome = closed.get();
  EXPECT_EQ(outcome ? 0 : outcome.error().code, EIO);
}

TEST_P(Simulated, AFailedAddPathLeavesTheLimitsAlone) {
  const auto session = rtrs::Client::open(options()).value();
  // A server takes a session that it does not know only from a client that has no other path up.
  server.reset();
  ASSERT_TRUE(eventually([&] { return session->paths().at(0).state != rtrs::PathState::connected; }));
  server_options.listen = {path(1).destination};
  server_options.chunk_size = 8 << 10;
  server = serve(server_options);

  // By then the first connection has brought the smaller limits.
  inject("at=rdma_connect,nth=2,fail=ENOMEM");
  EXPECT_FALSE(session->add_path(path(1)));
  EXPECT_EQ(session->limits().max_io_size, 12U << 10);

  EXPECT_TRUE(session->add_path(path(1)));
  EXPECT_EQ(session->limits().max_io_size, 4U << 10);
}

TEST_P(Simulated, RefusalsAndDiskErrorsAreLogged) {
  client = Client::open(options(), "disk", Access::read_write).value();
  scratch.put("../full", "");
  for (int write = 0; write < 2; ++write) EXPECT_EQ(start_write(*client, newer).get(), ENOSPC);
  EXPECT_THAT(log(), ::testing::EndsWith(
                         "for writing\n\"disk\" has a disk error (pwrite: No space left on device)\n"));

  inject("at=ibv_reg_mr,fail=ENOMEM");
  EXPECT_FALSE(rtrs::Client::open(options(1)));
  EXPECT_TRUE(eventually([&] { return server->transport().paths().size() == 1; }));
  EXPECT_THAT(log(), HasSubstr("refused a client at " + path(1).source.to_string() +
                               ": ibv_reg_mr (is \"ulimit -l\""));

  std::vector<std::unique_ptr<rtrs::Client>> others;
  while (others.size() < 3) others.push_back(rtrs::Client::open(options()).value());
  EXPECT_EQ(rtrs::Client::open(options()).error().code, ENOMEM);
  EXPECT_TRUE(eventually([&] { return log().find("the server has max_memory") != std::string::npos; }));
}

TEST_P(Simulated, OneClientsConnectionsCannotOutgrowMaxMemory) {
  server.reset();
  server_options.queue_depth = 2048;
  server_options.chunk_size = 8 << 10;
  server_options.always_invalidate = false;
  server_options.max_memory = 64 << 20;
  server = serve(server_options);
  rtrs::ClientOptions greedy = options();
  greedy.io_connections = 10;
  EXPECT_FALSE(rtrs::Client::open(greedy));
  EXPECT_TRUE(eventually([&] { return server->transport().paths().empty(); }));
  EXPECT_THAT(log(), HasSubstr("as many connections as max_memory allows"));
  EXPECT_TRUE(rtrs::Client::open(options()));
}

INSTANTIATE_TEST_SUITE_P(Profiles, Simulated, ::testing::Values("strict", "rxe", "siw"),
                         [](const auto& profile) { return std::string(profile.param); });

// The doorbell of every device raises SIGPIPE, as siw's does when its peer has gone.
class BrokenPipe : public Simulated {
 protected:
  void SetUp() override {
    Simulated::SetUp();
    client = Client::open(options(), "disk", Access::read_write).value();
    devices_ = rdma_get_devices(nullptr);
    post_send_ = devices_[0]->ops.post_send;
    set_doorbell([](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
      std::raise(SIGPIPE);
      ++rings;
      return post_send_(qp, request, refused);
    });
  }
  void TearDown() override {
    Simulated::TearDown();
    set_doorbell(post_send_);
    rdma_free_devices(devices_);
  }

  static inline thread_local int rings = 0;

 private:
  using PostSend = decltype(ibv_context_ops::post_send);
  void set_doorbell(PostSend post_send) {
    for (ibv_context** device = devices_; *device != nullptr; ++device) (*device)->ops.post_send = post_send;
  }

  static inline PostSend post_send_ = nullptr;
  ibv_context** devices_ = nullptr;
};

TEST_P(BrokenPipe, NeverReachesTheApplicationWhichKeepsItsOwnSignals) {
  static std::atomic<int> caught;
  caught = 0;
  const auto previous = std::signal(SIGPIPE, [](int) { ++caught; });
  sigset_t pipe;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);

  EXPECT_EQ(start_write(*client, newer).get(), 0);
  EXPECT_GT(rings, 0);
  EXPECT_EQ(caught, 0);
  std::raise(SIGPIPE);
  EXPECT_EQ(caught.exchange(0), 1) << "it was left blocked";

  for (const int own : {0, 1}) {
    pthread_sigmask(SIG_BLOCK, &pipe, nullptr);
    if (own == 1) std::raise(SIGPIPE);
    EXPECT_EQ(start_write(*client, newer).get(), 0);
    EXPECT_EQ(caught, 0) << "it was unblocked";
    pthread_sigmask(SIG_UNBLOCK, &pipe, nullptr);
    EXPECT_EQ(caught.exchange(0), own);
  }
  std::signal(SIGPIPE, previous);
}

INSTANTIATE_TEST_SUITE_P(Siw, BrokenPipe, ::testing::Values("siw"));

}  // namespace
}  // namespace verbstorm::blk
