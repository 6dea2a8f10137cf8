// What needs no device: addresses, options, state tables, permits and the order of a chunk's requests.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <infiniband/ib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rtrs/client.hpp>
#include <rtrs/server.hpp>

#include <thread>

#include "rtrs/client/permits.hpp"
#include "rtrs/server/operation.hpp"
#include "rtrs/transport/cm_thread.hpp"
#include "rtrs/transport/path_state.hpp"
#include "rtrs/wire/handshake.hpp"

namespace rtrs {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

TEST(Failures, APostsErrorIsReadInEachProvidersWay) {
  const auto code = [](int returned, int error_number, const void* refused = nullptr) {
    errno = error_number;
    const Result<> posted = check_post(returned, refused, "ibv_post_send");
    return posted ? 0 : posted.error().code;
  };
  EXPECT_EQ(code(0, EAGAIN), 0);
  EXPECT_EQ(code(ENOMEM, EAGAIN), ENOMEM);
  EXPECT_EQ(code(-ENOMEM, EAGAIN), ENOMEM);
  EXPECT_EQ(code(0, EAGAIN, "a request"), EIO);
  EXPECT_EQ(code(-1, EINVAL), EINVAL);
  EXPECT_EQ(code(-1, ENOTCONN), ECONNRESET);
}

TEST(Runtime, ALargeBlockIsZeroAndNotYetResident) {
  constexpr std::size_t size = (8 << 20) + 100;
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  for (int round = 0; round < 4; ++round) {  // The later ones get memory that has been used.
    auto* block = static_cast<unsigned char*>(rt::standard_runtime().allocate(size, 16));
    unsigned char resident = 1;
    unsigned char* middle = block + size / 2;
    ASSERT_EQ(::mincore(middle - reinterpret_cast<std::uintptr_t>(middle) % page, 1, &resident), 0);
    EXPECT_EQ(resident & 1, 0);
    EXPECT_EQ(std::count(block, block + size, 0), size);
    std::fill_n(block, size, 0xff);
    rt::standard_runtime().release(block);
  }
}

TEST(Address, PrintsWhatItParsed) {
  for (const char* text : {"ip:192.0.2.1", "ip:2001:db8::1", "ip:fe80::1%3", "gid:fe80::2",
                           "ip:192.0.2.1@ip:192.0.2.2", "gid:fe80::1@gid:fe80::2"}) {
    EXPECT_EQ(PathAddress::parse(text)->to_string(), text);
  }
  EXPECT_EQ(PathAddress::parse("ip:192.0.2.1,ip:192.0.2.2")->to_string(), "ip:192.0.2.1@ip:192.0.2.2");
}

TEST(Address, RefusesWhatIsMalformed) {
  for (const char* text : {"", "192.0.2.1", "tcp:192.0.2.1", "ip:192.0.2.1@"}) {
    EXPECT_EQ(PathAddress::parse(text).error().code, EPROTONOSUPPORT) << text;
  }
  for (const char* text : {"ip:", "ip:localhost", "ip:192.0.2.1:1234", "ip:192.0.2", "gid:192.0.2.1",
                           "ip:::1%", "x@ip:192.0.2.1", "ip:::1@ip:192.0.2.1", "ip:::1@ip:::2@ip:::3"}) {
    EXPECT_EQ(PathAddress::parse(text).error().code, EINVAL) << text;
  }
}

TEST(Address, ComparesWithoutThePort) {
  const Address address = *Address::parse("ip:192.0.2.1");
  EXPECT_EQ(address, address.with_port(7));
  EXPECT_NE(address, *Address::parse("ip:192.0.2.2"));
  EXPECT_NE(*Address::parse("ip:fe80::1"), *Address::parse("gid:fe80::1"));
}

TEST(Address, AGidsPortIsItsServiceId) {
  const Address address = Address::parse("gid:fe80::1")->with_port(1234);
  const auto& raw = reinterpret_cast<const sockaddr_ib&>(address.raw());
  EXPECT_EQ(be64toh(raw.sib_sid), 0x013F0000U + 1234);
  EXPECT_EQ(raw.sib_sid_mask, UINT64_MAX);
  EXPECT_EQ(raw.sib_pkey, 0xFFFF);
}

TEST(Policy, ParsesAsTheKernelDoes) {
  for (const char* text : {"min-latency", "ML", "2"}) EXPECT_EQ(*parse_policy(text), Policy::min_latency);
  EXPECT_EQ(*parse_policy(name(Policy::round_robin)), Policy::round_robin);
  EXPECT_FALSE(parse_policy("3"));
}

TEST(Options, ABadOneIsNamed) {
  const std::vector paths{*PathAddress::parse("ip:192.0.2.1")};
  const auto client = [](ClientOptions options) {
    return Client::open(std::move(options)).error().message();
  };
  EXPECT_THAT(client({.name = "a.b", .paths = paths}), HasSubstr("name"));
  EXPECT_THAT(client({.name = "a"}), HasSubstr("needs a path"));
  EXPECT_THAT(client({.name = "a", .paths = paths, .io_connections = 0}), HasSubstr("io_connections"));
  EXPECT_THAT(client({.name = "a", .paths = paths, .polled_connections = 4095}), HasSubstr("4096"));
  EXPECT_THAT(client({.name = "a", .paths = paths, .connect_timeout = {}}), HasSubstr("connect_timeout"));

  const auto server = [](ServerOptions options) {
    options.on_request = [](Request) {};
    return Server::open(std::move(options)).error().message();
  };
  EXPECT_THAT(server({.queue_depth = 0}), HasSubstr("queue_depth"));
  EXPECT_THAT(server({.chunk_size = 12288}), HasSubstr("power of two"));
  EXPECT_THAT(server({.queue_depth = 2049}), HasSubstr("256 MiB"));
  EXPECT_THAT(Server::open({}).error().message(), HasSubstr("on_request"));
  EXPECT_THAT(server({}), testing::AllOf(HasSubstr("set listen"), HasSubstr("Invalid argument")));
  EXPECT_THAT(server({.listen = {paths[0].destination}, .max_memory = 1 << 20}), HasSubstr("max_memory"));
}

std::vector<std::string> transitions(rt::Side side) {
  std::vector<std::string> all;
  for (std::uint8_t from = 0; from < 7; ++from) {
    for (std::uint8_t to = 0; to < 7; ++to) {
      if (!transport::allowed(side, PathState{from}, PathState{to})) continue;
      all.push_back(fmt::format("{}>{}", name(PathState{from}), name(PathState{to})));
    }
  }
  return all;
}

TEST(PathState, TablesAreTheProtocols) {
  EXPECT_THAT(
      transitions(rt::Side::client),
      UnorderedElementsAre("CONNECTING>CONNECTED", "CONNECTING>CONNECTING_ERR", "CONNECTED>RECONNECTING",
                           "CONNECTING_ERR>RECONNECTING", "RECONNECTING>CONNECTING", "CONNECTING>CLOSING",
                           "CONNECTING_ERR>CLOSING", "RECONNECTING>CLOSING", "CONNECTED>CLOSING",
                           "CLOSING>CLOSED", "CLOSED>RECONNECTING", "CLOSED>DEAD"));
  EXPECT_THAT(transitions(rt::Side::server),
              UnorderedElementsAre("CONNECTING>CONNECTED", "CONNECTING>CLOSING", "CONNECTED>CLOSING",
                                   "CLOSING>CLOSED"));
}

TEST(PathState, ARefusedChangeChangesNothing) {
  transport::StateMachine state(rt::Side::server);
  EXPECT_FALSE(state.change(PathState::closed));
  EXPECT_TRUE(state.is(PathState::connecting));
}

TEST(CmEvents, MapToErrors) {
  const auto reject = wire::encode(wire::ConnectionResponse{.error = ENXIO});
  const auto code = [&](rdma_cm_event_type type, int status) {
    return transport::error_of({.type = type, .status = status, .private_data = reject}).code;
  };
  EXPECT_EQ(code(RDMA_CM_EVENT_ROUTE_ERROR, 0), EHOSTUNREACH);
  EXPECT_EQ(code(RDMA_CM_EVENT_REJECTED, 28), ENXIO);
  EXPECT_EQ(code(RDMA_CM_EVENT_REJECTED, -ECONNRESET), ENXIO);
  EXPECT_EQ(code(RDMA_CM_EVENT_REJECTED, 8), ECONNRESET);
  EXPECT_EQ(code(RDMA_CM_EVENT_MULTICAST_JOIN, 0), ECONNRESET);
}

TEST(Permits, GivesEachIdOnce) {
  client::Permits permits;
  permits.open(65, 1);
  EXPECT_EQ(*permits.get(true, false), 0U);
  EXPECT_EQ(permits.get(true, false).error().code, EAGAIN);
  for (std::uint32_t id = 1; id < 65; ++id) EXPECT_EQ(*permits.get(false, false), id);
  EXPECT_EQ(permits.get(false, false).error().code, EAGAIN);
  permits.put(0, true);
  EXPECT_EQ(*permits.get(true, false), 0U);
}

TEST(Permits, AWaiterGetsAReturnedOneOrTheClose) {
  client::Permits permits;
  permits.open(1, 1);
  ASSERT_TRUE(permits.get(false, true));
  std::jthread waiter([&] { EXPECT_EQ(*permits.get(false, true), 0U); });
  permits.put(0, false);
  waiter.join();
  waiter = std::jthread([&] { EXPECT_EQ(permits.get(false, true).error().code, ECONNABORTED); });
  permits.close();
}

TEST(ChunkOrder, ACopyWaitsForTheOneBefore) {
  using enum server::ChunkOrder::Turn;
  server::ChunkOrder order(2);
  server::Operation first;
  server::Operation second;
  server::Operation other{.chunk = 1};
  EXPECT_EQ(order.enter(first), now);
  EXPECT_EQ(order.enter(second), unclear);
  second.disputed = true;
  EXPECT_EQ(order.enter(second), later);
  EXPECT_EQ(order.enter(other), now);
  EXPECT_EQ(order.leave(first), &second);
  EXPECT_EQ(order.leave(second), nullptr);
  EXPECT_EQ(order.enter(first), now);
}

TEST(ChunkOrder, AFirstCopyThatArrivesSecondNeverRuns) {
  server::ChunkOrder order(1);
  server::Operation first{.header = {.sequence = 1}};
  server::Operation second{.header = {.sequence = 2}};
  EXPECT_EQ(order.enter(second), server::ChunkOrder::Turn::now);
  order.leave(second);
  EXPECT_EQ(order.enter(first), server::ChunkOrder::Turn::never);
}

}  // namespace
}  // namespace rtrs
