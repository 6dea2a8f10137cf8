#include "rtrs/rnbd/wire.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

namespace rtrs::rnbd::wire {
namespace {

using ::testing::ElementsAreArray;

// The given bytes, then `filler` up to `size`.
std::vector<std::byte> bytes(std::initializer_list<int> start, std::size_t size, int filler = 0) {
  std::vector<std::byte> all;
  for (const int value : start) all.push_back(static_cast<std::byte>(value));
  all.resize(size, static_cast<std::byte>(filler));
  return all;
}

TEST(RnbdWire, IoHasTheKernelsLayout) {
  const Io io{.device = 0x04030201,
              .sector = 0x0c0b0a0908070605,
              .operation = Operation::write,
              .sync = true,
              .fua = true,
              .length = 0x1000,
              .priority = 0x4002};
  const auto expected =
      bytes({4, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 1, 3, 0, 0, 0, 0x10, 0, 0, 2, 0x40}, 32);
  EXPECT_THAT(encode(io), ElementsAreArray(expected));
  EXPECT_EQ(decode_request(expected), Request(io));
}

TEST(RnbdWire, OpenReplyHasTheKernelsLayout) {
  const OpenReply reply{1, 2, 3, 4, 5, 6, 7, 4096, 512, 8, true, true, true};
  const auto expected = bytes({3, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0,  0, 3, 0, 0, 0, 4, 0, 0,
                               0, 5, 0, 0, 0, 6, 0, 0, 0, 7, 0, 0, 0, 0, 16, 0, 2, 8, 0, 1, 0, 0, 3},
                              56);
  EXPECT_THAT(encode_reply(reply), ElementsAreArray(expected));
  EXPECT_EQ(decode_open_reply(expected), reply);
}

TEST(RnbdWire, AdminMessagesHaveTheKernelsLayout) {
  EXPECT_THAT(encode(SessionInfo{}), ElementsAreArray(bytes({0, 0, 0, 0, 2}, 36)));
  EXPECT_THAT(encode_reply(SessionInfo{}), ElementsAreArray(bytes({1, 0, 0, 0, 2}, 36)));
  EXPECT_THAT(encode(Open{Access::migration, "ab"}),
              ElementsAreArray(bytes({2, 0, 0, 0, 2, 0, 'a', 'b'}, 264)));
  EXPECT_THAT(encode(Close{9}), ElementsAreArray(bytes({5, 0, 0, 0, 9}, 8)));
  EXPECT_EQ(decode_request(encode(Close{9})), Request(Close{9}));
  EXPECT_EQ(decode_session_info_reply(encode_reply(SessionInfo{1})), SessionInfo{1});
}

TEST(RnbdWire, UninitialisedPaddingIsIgnored) {
  EXPECT_EQ(decode_request(bytes({0, 0, 0xaa, 0xaa, 2}, 36, 0xaa)), Request(SessionInfo{2}));
  EXPECT_EQ(decode_request(bytes({2, 0, 0xaa, 0xaa, 1, 0xaa, 'x', 0}, 264, 0xaa)),
            Request(Open{Access::read_write, "x"}));
}

TEST(RnbdWire, EveryTruncationIsRefused) {
  const auto refuses_below = [](const auto& message, std::size_t shortest, auto decode) {
    for (std::size_t size = 0; size <= message.size(); ++size) {
      // A copy of the exact size, so that a sanitizer sees a read past its end.
      const std::vector<std::byte> cut(message.begin(), message.begin() + size);
      EXPECT_EQ(decode(cut).has_value(), size >= shortest) << size << " of " << message.size();
    }
  };
  refuses_below(encode(SessionInfo{}), 36, decode_request);
  refuses_below(encode(Open{Access::read_only, "a"}), 264, decode_request);
  refuses_below(encode(Io{}), 26, decode_request);
  refuses_below(encode(Close{}), 8, decode_request);
  refuses_below(encode_reply(SessionInfo{}), 36, decode_session_info_reply);
  refuses_below(encode_reply(OpenReply{}), 56, decode_open_reply);
}

TEST(RnbdWire, UnknownCodesAreRefused) {
  for (const int type : {1, 3, 6, 255}) EXPECT_FALSE(decode_request(bytes({type}, 264))) << type;
  EXPECT_FALSE(decode_request(encode(Open{static_cast<Access>(3), "a"})));
  EXPECT_FALSE(decode_request(encode(Io{.operation = static_cast<Operation>(6)})));
  EXPECT_FALSE(decode_open_reply(bytes({1}, 56)));
}

TEST(RnbdWire, APathMustEndInsideItsField) {
  const Open longest{Access::read_only, std::string(max_path_length, 'p')};
  auto message = encode(longest);
  EXPECT_EQ(decode_request(message), Request(longest));
  message[6 + max_path_length] = std::byte{'p'};
  EXPECT_FALSE(decode_request(message));
}

TEST(RnbdWire, AnImpossibleDeviceIsRefused) {
  EXPECT_FALSE(decode_open_reply(encode_reply(OpenReply{.logical_block_size = 0})));
  EXPECT_FALSE(decode_open_reply(encode_reply(OpenReply{.logical_block_size = 256})));
  EXPECT_FALSE(decode_open_reply(encode_reply(OpenReply{.logical_block_size = 520})));
  EXPECT_FALSE(decode_open_reply(encode_reply(OpenReply{.sectors = std::uint64_t{1} << 54})));
  EXPECT_TRUE(decode_open_reply(encode_reply(OpenReply{.sectors = (std::uint64_t{1} << 54) - 1})));
}

}  // namespace
}  // namespace rtrs::rnbd::wire
