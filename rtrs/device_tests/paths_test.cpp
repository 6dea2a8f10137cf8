#include <gmock/gmock.h>

#include <algorithm>

#include "rtrs/device_tests/stack_fixture.hpp"

namespace rtrs::tests {
namespace {

TEST_F(Stack, AResendNeitherTearsNorIsOvertakenByItsFirstCopy) {
  client_options.paths.push_back(second_path());
  ASSERT_NO_FATAL_FAILURE(start());
  hold(true);
  const Bytes original = pattern(4096, 1);
  Bytes data = original;
  auto written = write(1, data);
  Request first = next_held();
  // The resend reads the caller's buffer again, so changing it tells the two copies apart.
  data.assign(data.size(), std::byte{0x55});
  ASSERT_OK(client->disconnect_path(0));
  ASSERT_TRUE(eventually([&] { return server->paths().at(1).inflight == 1; }));

  EXPECT_EQ(written.wait_for(100ms), std::future_status::timeout);
  EXPECT_EQ(held(), 0U) << "the second copy ran beside the first";
  EXPECT_TRUE(std::ranges::equal(first.data(), original)) << "the second copy tore the first";
  serve(std::move(first));
  Request second = next_held();
  EXPECT_TRUE(std::ranges::equal(second.data(), data));
  serve(std::move(second));
  EXPECT_EQ(outcome(std::move(written)), 0);
  EXPECT_EQ(client->paths()[1].failovers, 1U);
}

TEST_F(Stack, APathComesBackOnlyOnceWhatItGaveUpHasFinished) {
  ASSERT_NO_FATAL_FAILURE(start());
  hold(true);
  const Bytes data(100);
  auto written = write(1, data);
  Request abandoned = next_held();
  ASSERT_OK(server->disconnect_path(0));
  EXPECT_EQ(outcome(std::move(written)), ECONNABORTED);
  ASSERT_TRUE(eventually([&] { return server->paths().size() == 2; }));
  std::this_thread::sleep_for(200ms);
  EXPECT_FALSE(path_is(0, PathState::connected));
  abandoned.reply();
  EXPECT_TRUE(eventually([&] { return path_is(0, PathState::connected); }));
}

TEST_F(Stack, PathsChangeUnderLoad) {
  client_options.policy = Policy::round_robin;
  ASSERT_NO_FATAL_FAILURE(start());
  std::vector<std::jthread> callers;
  for (std::uint64_t caller = 0; caller < 2; ++caller) {
    callers.emplace_back([this, caller](const std::stop_token& stop) {
      for (std::size_t i = 0; !stop.stop_requested() && !HasFailure(); ++i) round_trip(caller, 1 + i % 5000);
    });
  }
  for (const Policy policy : {Policy::round_robin, Policy::min_inflight, Policy::min_latency}) {
    client->set_policy(policy);
    const auto added = client->add_path(second_path());
    ASSERT_OK(added);
    ASSERT_OK(client->reconnect_path(0));
    ASSERT_OK(client->disconnect_path(0));
    EXPECT_TRUE(path_is(0, PathState::closed));
    ASSERT_OK(client->reconnect_path(0));
    ASSERT_OK(client->remove_path(*added));
    EXPECT_EQ(client->remove_path(*added).error().code, ENOENT);
  }
  callers.clear();
  EXPECT_EQ(client->add_path(first_path()).error().code, EEXIST);
  EXPECT_EQ(client->paths().at(0).reconnects, 6U);
  EXPECT_EQ(client->paths().at(0).inflight, 0U);
}

TEST_F(Stack, ReconnectsToARestartedServerButNotToAnotherDepth) {
  std::atomic<int> downs = 0;
  std::atomic<int> ups = 0;
  client_options.on_link = [&](LinkEvent event) { ++(event == LinkEvent::disconnected ? downs : ups); };
  ASSERT_NO_FATAL_FAILURE(start());
  server.reset();
  EXPECT_TRUE(eventually([&] { return downs == 1; }));
  EXPECT_EQ(outcome(write(1, {})), ECONNABORTED);
  server_options.chunk_size = 8192;
  ASSERT_NO_FATAL_FAILURE(start_server());
  EXPECT_TRUE(eventually([&] { return ups == 1; }));
  EXPECT_EQ(client->limits().max_io_size, 4096U);
  round_trip(1, 4096);

  server_options.queue_depth = 4;
  ASSERT_NO_FATAL_FAILURE(start_server());
  EXPECT_TRUE(eventually([&] { return path_is(0, PathState::closed); }));
  EXPECT_EQ(client->reconnect_path(0).error().code, ECONNRESET);
  client.reset();
  EXPECT_EQ(std::pair(downs.load(), ups.load()), std::pair(2, 1));
}

TEST_F(Stack, GivesUpAfterItsAttempts) {
  client_options.max_reconnect_attempts = 2;
  ASSERT_NO_FATAL_FAILURE(start());
  server.reset();
  ASSERT_TRUE(eventually([&] { return path_is(0, PathState::closed); }));
  EXPECT_EQ(client->paths()[0].failed_reconnects, 2U);
  client->reset_statistics();
  EXPECT_EQ(client->paths()[0].failed_reconnects, 0U);
}

TEST_F(Stack, HeartbeatsOutlastTheSendQueue) {
  client_options.heartbeat_interval = 5ms;
  client_options.heartbeat_misses = 10000;
  ASSERT_NO_FATAL_FAILURE(start());
  for (int beat = 0; beat < 50; ++beat) {
    const Duration last = client->paths()[0].latency;
    ASSERT_TRUE(eventually([&] { return client->paths()[0].latency != last; }));
  }
  EXPECT_EQ(client->paths()[0].last_error.code, 0);
}

TEST_F(Stack, ClosingCompletesRequestsAndWakesWaiters) {
  server_options.queue_depth = 1;
  ASSERT_NO_FATAL_FAILURE(start());
  hold(true);
  const auto permit = client->get_permit();
  int error = 0;
  ASSERT_OK(client->write(*permit, {}, {}, [&](int result) { error = result; }));
  const Request unanswered = next_held();
  std::jthread waiter([&] { EXPECT_EQ(client->get_permit().error().code, ECONNABORTED); });
  client->close();
  EXPECT_EQ(error, ECONNABORTED);
  waiter.join();
  client.reset();
}

TEST_F(Stack, ANameHasOneSessionAtATime) {
  std::atomic<int> sessions = 0;
  server_options.on_connect = [&](ServerSession& session) {
    return session.name == "no" ? EACCES : (++sessions, 0);
  };
  server_options.on_disconnect = [&](ServerSession&) { --sessions; };
  server_options.name_timeout = 3s;  // For the closed session to let go of its name.
  ASSERT_NO_FATAL_FAILURE(start());
  EXPECT_EQ(Client::open(client_options).error().code, ECONNRESET);
  round_trip(1, 10);
  client_options.name = "no";
  EXPECT_EQ(Client::open(client_options).error().code, ECONNRESET);
  client_options.name = "test";
  client.reset();
  ASSERT_OK(Client::open(client_options));
  server.reset();
  EXPECT_EQ(sessions, 0);
}

TEST_F(Stack, LimitsRefuseOnlyTheNewcomer) {
  const auto refusal = [&](auto limit, std::size_t value) {
    const ServerOptions unlimited = server_options;
    server_options.*limit = value;
    client.reset();
    client_options.name = "first";
    start();
    server_options = unlimited;
    client_options.name = "second";
    const auto second = Client::open(client_options);
    round_trip(1, 10);
    EXPECT_TRUE(
        eventually([&] { return server->usage().sessions == 1 && server->usage().connections == 2; }));
    return second ? 0 : second.error().code;
  };
  EXPECT_EQ(refusal(&ServerOptions::max_sessions, 1), ENOSPC);
  EXPECT_EQ(refusal(&ServerOptions::max_connections, 2), ENOSPC);
  // The server hangs up on the first connection as it refuses the second, and the CM does not order the two.
  EXPECT_THAT(refusal(&ServerOptions::max_connections, 3), testing::AnyOf(ENOSPC, ECONNRESET));
  EXPECT_EQ(refusal(&ServerOptions::max_memory, (2 * 8 * 16 << 10) - 1), ENOMEM);
}

}  // namespace
}  // namespace rtrs::tests
