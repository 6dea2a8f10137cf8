#include <algorithm>

#include "rtrs/device_tests/stack_fixture.hpp"

namespace rtrs::tests {
namespace {

// Both kinds of invalidation, off and on.
class Modes : public Stack, public testing::WithParamInterface<std::tuple<bool, bool>> {
 protected:
  Modes() { std::tie(server_options.always_invalidate, client_options.invalidate_reads) = GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(, Modes, testing::Combine(testing::Bool(), testing::Bool()));

TEST_P(Modes, CarriesEverySizeAndError) {
  ASSERT_NO_FATAL_FAILURE(start());
  ASSERT_EQ(client->limits().max_io_size, 12288U);
  for (const std::size_t size : {0U, 1U, 4097U, 12288U}) round_trip(1, size);
  round_trip(2, 100, Lane::service());
  Bytes untouched(10);
  EXPECT_EQ(outcome(submit<ReadSegment>(3, {{untouched}})), ENOENT);
  EXPECT_EQ(untouched, Bytes(10));
  round_trip(4, 512);
  EXPECT_EQ(client->paths()[0].last_error.code, 0);
}

TEST_P(Modes, ManyCallersShareFewPermits) {
  client_options.io_connections = 2;
  server_options.queue_depth = 3;
  ASSERT_NO_FATAL_FAILURE(start());
  std::vector<std::jthread> callers;
  for (std::uint64_t caller = 0; caller < 4; ++caller) {
    callers.emplace_back([this, caller] {
      for (std::size_t i = 0; i < 20; ++i) round_trip(caller, 100 + i);
    });
  }
  callers.clear();
  for (const Traffic& traffic : {client->paths()[0].traffic, server->paths()[0].traffic}) {
    EXPECT_EQ(traffic.writes, 80U);
    EXPECT_EQ(traffic.read_bytes, 4U * (20 * 108 + 190));
  }
  EXPECT_EQ(client->paths()[0].inflight + server->paths()[0].inflight, 0U);
}

TEST_P(Modes, RegisteredMemoryIsNotCopied) {
  ASSERT_NO_FATAL_FAILURE(start());
  Bytes buffer = pattern(8192, 1);
  const std::span all(buffer);
  const auto memory = client->register_memory(all);
  ASSERT_OK(memory);
  const std::vector<WriteSegment> halves{{all.subspan(1000, 1000), &*memory}, {all.first(1000), &*memory}};
  // A reconnected path has registered nothing yet.
  for (std::uint64_t round = 1; round <= 2; ++round) {
    std::ranges::fill(all.subspan(4096), std::byte{});
    ASSERT_EQ(outcome(submit(round, halves)), 0);
    ASSERT_EQ(outcome(submit<ReadSegment>(round, {{all.subspan(4096, 2000), &*memory}})), 0);
    EXPECT_TRUE(std::ranges::equal(all.subspan(4096, 1000), all.subspan(1000, 1000)));
    EXPECT_TRUE(std::ranges::equal(all.subspan(5096, 1000), all.first(1000)));
    EXPECT_EQ(client->paths()[0].zero_copy, 2 * round);
    ASSERT_OK(client->reconnect_path(0));
  }
  const Bytes elsewhere(10);
  EXPECT_EQ(outcome(submit<WriteSegment>(1, {{elsewhere, &*memory}})), EINVAL);
}

TEST_F(Stack, ScattersAndGathers) {
  ASSERT_NO_FATAL_FAILURE(start());
  const Bytes sent = pattern(128 * 9, 1);
  Bytes received(sent.size());
  std::vector<WriteSegment> pieces;
  for (std::size_t i = 0; i < 128; ++i) pieces.push_back({std::span(sent).subspan(i * 9, 9)});
  ASSERT_EQ(outcome(submit(1, pieces)), 0);
  const std::span in(received);
  ASSERT_EQ(outcome(submit<ReadSegment>(1, {{in.first(1)}, {in.first(0)}, {in.subspan(1)}})), 0);
  EXPECT_EQ(received, sent);
  pieces.push_back(pieces.back());
  EXPECT_EQ(outcome(submit(1, pieces)), EMSGSIZE);
}

TEST_F(Stack, RefusesWhatCannotBeSent) {
  ASSERT_NO_FATAL_FAILURE(start());
  const SessionLimits limits = client->limits();
  EXPECT_EQ(outcome(write(1, Bytes(limits.max_io_size + 1))), EMSGSIZE);
  std::atomic<int> error = -1;
  const Completion done = [&](int result) { error = result; };
  const Bytes data(limits.max_io_size);
  const WriteSegment segment[] = {{data}};
  const auto permit = client->get_permit();
  EXPECT_EQ(client->write(Permit(), {}, {}, done).error().code, EINVAL);
  EXPECT_EQ(client->write(*permit, Bytes(limits.max_header_size + 1), {}, done).error().code, EMSGSIZE);
  hold(true);
  ASSERT_OK(client->write(*permit, Bytes(limits.max_header_size), segment, done));
  EXPECT_EQ(client->write(*permit, {}, {}, done).error().code, EBUSY);
  EXPECT_EQ(next_held().header().size(), limits.max_header_size);
  EXPECT_TRUE(eventually([&] { return error == EIO; })) << "a dropped request is answered";
}

TEST_F(Stack, AHandlerThatThrowsCostsOneRequest) {
  server_options.on_request = [this](Request request) {
    if (request.data().size() == 1) throw std::runtime_error("no");
    serve(std::move(request));
  };
  ASSERT_NO_FATAL_FAILURE(start());
  EXPECT_EQ(outcome(write(1, Bytes(1))), EIO);
  round_trip(1, 2);
}

TEST_F(Stack, APolledRequestCompletesOnlyInPoll) {
  client_options.polled_connections = 2;
  ASSERT_NO_FATAL_FAILURE(start());
  const Bytes data = pattern(100, 1);
  for (int i = 0; i < 40; ++i) {
    auto written = write(1, data, Lane::polled(1));
    if (i == 0) {
      round_trip(2, 10);
      EXPECT_EQ(*client->poll(0), 0U);
      EXPECT_EQ(written.wait_for(50ms), std::future_status::timeout);
    }
    ASSERT_TRUE(
        eventually([&] { return client->poll(1) && written.wait_for(0s) == std::future_status::ready; }));
    ASSERT_EQ(written.get(), 0);
  }
  EXPECT_EQ(client->poll(2).error().code, EINVAL);
  EXPECT_EQ(client->get_permit(Lane::polled(2)).error().code, EINVAL);
}

TEST_F(Stack, RepliesThatOverfillTheSendQueueWait) {
  server_options.queue_depth = 64;
  ASSERT_NO_FATAL_FAILURE(start());
  const Bytes sent = pattern(12288, 1);
  ASSERT_EQ(outcome(write(1, sent)), 0);
  hold(true);
  std::vector<Bytes> received(64, Bytes(sent.size()));
  std::vector<std::future<int>> reads;
  reads.reserve(received.size());
  for (Bytes& buffer : received) reads.push_back(submit<ReadSegment>(1, {{buffer}}));
  EXPECT_EQ(client->try_permit().error().code, EAGAIN);
  ASSERT_TRUE(eventually([&] { return held() == 64; }));
  while (held() > 0) serve(next_held());
  for (auto& read : reads) EXPECT_EQ(outcome(std::move(read)), 0);
  EXPECT_EQ(std::ranges::count(received, sent), 64);
}

TEST_F(Stack, RunsOverIpv6AndIpv4FromTheWildcard) {
  const Address six = address("RTRS_TEST_ADDRESS_6");
  server_options.listen = {Address::parse("ip:0.0.0.0").value(), Address::parse("ip:::").value()};
  client_options.paths = {{six, six}, first_path()};
  client_options.policy = Policy::round_robin;
  ASSERT_NO_FATAL_FAILURE(start());
  round_trip(1, 4096);
  EXPECT_EQ(server->paths().at(0).address.destination, six);
  EXPECT_EQ(server->paths().at(0).traffic.writes + server->paths().at(1).traffic.reads, 2U);
}

}  // namespace
}  // namespace rtrs::tests
