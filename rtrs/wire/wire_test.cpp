#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rtrs/wire/handshake.hpp"

namespace rtrs::wire {
namespace {

using testing::ElementsAre;

std::vector<int> numbers(Bytes bytes, std::size_t offset, std::size_t count) {
  std::vector<int> out;
  for (const std::byte byte : bytes.subspan(offset, count)) out.push_back(std::to_integer<int>(byte));
  return out;
}

const ConnectionResponse good_accept{.queue_depth = 512, .max_io_size = 126976, .max_header_size = 4096};

TEST(Immediate, HasTheKernelsValues) {
  EXPECT_EQ(encode(RequestImmediate{.chunk = 3, .offset = 4096 + 32}, 512), 0x00181020U);
  EXPECT_EQ(encode(ResponseImmediate{.chunk = 3, .error = EIO}), 0x10280003U);
  EXPECT_EQ(encode(ResponseImmediate{.chunk = 3, .invalidated = true}), 0x20000003U);
  EXPECT_EQ(immediate(ImmediateType::heartbeat_ack), 0x90000000U);
}

TEST(Immediate, SplitsByQueueDepth) {
  for (const std::uint32_t depth : {1U, 2U, 3U, 512U, 513U, 65535U}) {
    const RequestImmediate largest{.chunk = depth - 1, .offset = (1U << (payload_bits - bits(depth))) - 1};
    EXPECT_EQ(decode_request_immediate(encode(largest, depth), depth), largest) << depth;
    EXPECT_EQ(immediate_type(encode(largest, depth)), ImmediateType::request);
  }
  const ResponseImmediate response{.chunk = 65534, .error = max_errno, .invalidated = true};
  EXPECT_EQ(decode_response_immediate(encode(response)), response);
}

TEST(ConnectionRequest, HasTheKernelsLayout) {
  ConnectionRequest request{.cid = 1, .connection_count = 0x203, .reconnect_count = 4, .first = true};
  request.path.fill(std::byte{0xAA});
  request.session.fill(std::byte{0xBB});
  const auto bytes = encode(request);
  EXPECT_THAT(numbers(bytes, 0, 13), ElementsAre(0, 0, 0xBD, 0x1B, 0, 2, 1, 0, 3, 2, 4, 0, 0xAA));
  EXPECT_THAT(numbers(bytes, 27, 2), ElementsAre(0xAA, 0xBB));
  EXPECT_THAT(numbers(bytes, 43, 13), ElementsAre(0xBB, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
  request.extensions = {.sent_immediates = true, .sequences = true};
  EXPECT_EQ(decode_connection_request(encode(request)), request);
}

TEST(ConnectionRequest, RefusesWhatIsMalformed) {
  const auto accepted = [](const ConnectionRequest& request) {
    return decode_connection_request(encode(request)).has_value();
  };
  EXPECT_TRUE(accepted({.version = 0x02FF, .cid = 4095, .connection_count = 4096}));
  EXPECT_FALSE(accepted({.magic = 1, .connection_count = 1}));
  EXPECT_FALSE(accepted({.version = 0x0300, .connection_count = 1}));
  EXPECT_FALSE(accepted({.connection_count = 0}));
  EXPECT_FALSE(accepted({.connection_count = 4097}));
  EXPECT_FALSE(accepted({.cid = 2, .connection_count = 2}));
  const auto bytes = encode(ConnectionRequest{.connection_count = 1});
  EXPECT_FALSE(decode_connection_request(Bytes(bytes).first(55)));
}

TEST(ConnectionResponse, AcceptIsChecked) {
  EXPECT_EQ(decode_accept(encode(good_accept)), good_accept);
  const auto refused = [](auto change) {
    ConnectionResponse response = good_accept;
    change(response);
    return !decode_accept(encode(response));
  };
  EXPECT_TRUE(refused([](auto& response) { response.magic = 0; }));
  EXPECT_TRUE(refused([](auto& response) { response.version = 0x0100; }));
  EXPECT_TRUE(refused([](auto& response) { response.error = EIO; }));
  EXPECT_TRUE(refused([](auto& response) { response.queue_depth = 0; }));
  EXPECT_TRUE(refused([](auto& response) { response.queue_depth = 2049; }));
  EXPECT_TRUE(refused([](auto& response) { response.max_io_size = 0; }));
  EXPECT_TRUE(refused([](auto& response) { response.max_io_size = UINT32_MAX; }));
  EXPECT_TRUE(refused([](auto& response) { response.max_header_size = 8; }));
}

TEST(ConnectionResponse, RejectCarriesANegativeErrno) {
  EXPECT_THAT(numbers(encode(ConnectionResponse{.error = ECONNRESET}), 4, 2), ElementsAre(0x98, 0xFF));
  EXPECT_EQ(decode_reject(encode(ConnectionResponse{.error = EEXIST})), EEXIST);
  EXPECT_EQ(decode_reject(encode(ConnectionResponse{.error = 0})), ECONNRESET);
  EXPECT_EQ(decode_reject(encode(ConnectionResponse{.error = -5})), ECONNRESET);
  EXPECT_EQ(decode_reject({}), ECONNRESET);
}

TEST(InfoRequest, NameIsChecked) {
  const std::string longest(max_name_length, 'n');
  EXPECT_EQ(decode_info_request(encode_info_request(longest)), longest);
  for (const std::string& name : {longest + 'n', std::string(), std::string("a/b"), std::string("a.b")}) {
    EXPECT_FALSE(decode_info_request(encode_info_request(name))) << name;
  }
  auto bytes = encode_info_request("name");
  EXPECT_FALSE(decode_info_request(Bytes(bytes).first(info_request_size - 1)));
  bytes[0] = std::byte{1};
  EXPECT_FALSE(decode_info_request(bytes));
}

std::optional<std::vector<Descriptor>> chunks_of(const std::vector<Descriptor>& groups, std::size_t cut = 0) {
  std::vector<std::byte> bytes(info_response_size(groups.size()));
  encode_info_response(bytes, groups);
  return decode_info_response(Bytes(bytes).first(bytes.size() - cut), 4, 100);
}

TEST(InfoResponse, GroupsBecomeChunks) {
  EXPECT_THAT(*chunks_of({{1000, 7, 300}, {5000, 8, 100}}),
              ElementsAre(Descriptor{1000, 7, 100}, Descriptor{1100, 7, 100}, Descriptor{1200, 7, 100},
                          Descriptor{5000, 8, 100}));
}

TEST(InfoResponse, RefusesWhatDoesNotCoverTheChunks) {
  EXPECT_FALSE(chunks_of({}));
  EXPECT_FALSE(chunks_of({{0, 1, 400}}, 1));
  EXPECT_FALSE(chunks_of({{0, 1, 300}}));
  EXPECT_FALSE(chunks_of({{0, 1, 500}}));
  EXPECT_FALSE(chunks_of({{0, 1, 250}, {0, 1, 150}}));
  EXPECT_FALSE(chunks_of({{0, 1, 400}, {0, 1, 0}}));
  EXPECT_FALSE(chunks_of({{0, 1, 200}, {0, 1, 100}, {0, 1, 100}}));
}

TEST(RequestHeader, RoundTripsAtAnOddOffset) {
  const RequestHeader headers[] = {
      {.user_length = 33},
      {.type = MessageType::read, .sequence = 9},
      {.type = MessageType::read, .user_length = 2, .need_invalidate = true, .buffer = Descriptor{1, 2, 64}},
  };
  const std::size_t lengths[] = {4, 16, 24};
  for (std::size_t i = 0; i < std::size(headers); ++i) {
    std::array<std::byte, 128> chunk{};
    const bool sequenced = headers[i].sequence.has_value();
    EXPECT_EQ(encode(std::span(chunk).subspan(33), headers[i]), lengths[i]);
    EXPECT_EQ(decode_request_header(chunk, 33, sequenced), headers[i]);
    for (std::size_t size = 0; size < 33 + lengths[i]; ++size) {
      EXPECT_FALSE(decode_request_header(std::span(chunk).first(size), 33, sequenced)) << i << ' ' << size;
    }
  }
}

TEST(RequestHeader, RefusesLengthsThatDoNotFit) {
  std::array<std::byte, 128> chunk{};
  const auto accepted = [&](const RequestHeader& header) {
    encode(std::span(chunk).subspan(16), header);
    return decode_request_header(chunk, 16, false).has_value();
  };
  EXPECT_FALSE(accepted({.user_length = 17}));
  EXPECT_FALSE(accepted({.type = MessageType::info_request}));
  EXPECT_FALSE(accepted({.type = MessageType::read, .buffer = Descriptor{1, 2, 0}}));
  EXPECT_FALSE(accepted({.type = MessageType::read, .buffer = Descriptor{1, 2, 129}}));
  EXPECT_TRUE(accepted({.type = MessageType::read, .buffer = Descriptor{1, 2, 128}}));
  store<std::uint16_t>(chunk, 16 + 6, 2);
  EXPECT_FALSE(decode_request_header(chunk, 16, false)) << "two descriptors";
}

TEST(RkeyResponse, IsChecked) {
  auto bytes = encode(RkeyResponse{.chunk = 3, .rkey = 0x01020304});
  EXPECT_THAT(numbers(bytes, 0, 8), ElementsAre(4, 0, 3, 0, 4, 3, 2, 1));
  EXPECT_EQ(decode_rkey_response(bytes), (RkeyResponse{3, 0x01020304}));
  EXPECT_FALSE(decode_rkey_response(Bytes(bytes).first(7)));
  bytes[0] = std::byte{2};
  EXPECT_FALSE(decode_rkey_response(bytes));
}

}  // namespace
}  // namespace rtrs::wire
