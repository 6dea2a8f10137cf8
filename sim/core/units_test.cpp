#include "sim/core/units.hpp"

#include <gmock/gmock.h>

#include "sim/core/failure.hpp"

namespace verbstorm {
namespace {

using namespace std::chrono_literals;

auto refused(const std::string& words) {
  return testing::ThrowsMessage<BadInput>(testing::HasSubstr(words));
}

TEST(Units, DurationsAreExactInEverySpelling) {
  for (const char* text : {"1.5s", "1500ms", "1500 MS", " 1.5 sec\r", "0.025min", "1500000us"}) {
    EXPECT_EQ(parse_duration(text), 1500ms) << text;
  }
  EXPECT_EQ(parse_duration(".3s"), 300ms);
  EXPECT_EQ(parse_duration("0"), 0s);
}

TEST(Units, BadDurationsSayWhy) {
  EXPECT_THAT([] { parse_duration("3"); }, refused("did you mean 3s or 3ms"));
  EXPECT_THAT([] { parse_duration("-1s"); }, refused("negative"));
  EXPECT_THAT([] { parse_duration("3 weeks"); }, refused("unknown unit"));
  EXPECT_THAT([] { parse_duration("0.5ns"); }, refused("whole number"));
  EXPECT_THAT([] { parse_duration("99999999999999999999999h"); }, refused("too large"));
  for (const char* text : {"", ".", "s", "1.2.3s", "1e3s"})
    EXPECT_THROW(parse_duration(text), BadInput) << text;
}

TEST(Units, Sizes) {
  for (const char* text : {"4096", "4k", "4 KiB", "4KB", "4096 B"})
    EXPECT_EQ(parse_size(text), 4096U) << text;
  EXPECT_EQ(parse_size("1.5M"), 1536U * 1024);
  for (const char* text : {"", "-1", "1.5", "4x", "18446744073709551616"}) {
    EXPECT_THROW(parse_size(text), BadInput) << text;
  }
}

TEST(Units, WhatIsFormattedParsesBack) {
  for (const Duration value : std::initializer_list<Duration>{0s, 1ns, 1500ms, 90s, 1001us}) {
    EXPECT_EQ(parse_duration(format_duration(value)), value);
  }
  for (const std::uint64_t value : {0UL, 1UL, 4096UL, 4097UL, 3UL << 30, ~0UL}) {
    EXPECT_EQ(parse_size(format_size(value)), value);
  }
  for (int error = 1; error < 600; ++error) EXPECT_EQ(parse_errno(errno_name(-error)), error);
  EXPECT_EQ(format_duration(3s), "3s");
  EXPECT_EQ(format_size(4096), "4KiB");
}

TEST(Units, IntegersAndSwitches) {
  EXPECT_EQ(parse_integer(" -7 ", -10, 10), -7);
  EXPECT_EQ(parse_integer("0x10", 0, 99), 16);
  EXPECT_EQ(parse_integer("010", 0, 99), 10);
  EXPECT_THAT([] { parse_integer("11", 1, 10); }, refused("use 1 to 10"));
  for (const char* text : {"", "1.0", "+-1", "99999999999999999999"}) {
    EXPECT_THROW(parse_integer(text, -9, 9), BadInput) << text;
  }
  EXPECT_TRUE(parse_switch("On"));
  EXPECT_FALSE(parse_switch("NO"));
  EXPECT_THROW(parse_switch("maybe"), BadInput);
}

TEST(Units, MisspellingsGetASuggestion) {
  EXPECT_EQ(parse_errno("enomem"), ENOMEM);
  EXPECT_THAT([] { parse_errno("ETIMEOUT"); }, refused("did you mean ETIMEDOUT"));
  constexpr std::string_view words[] = {"path", "paths", "delay", "ibv_create_cq"};
  EXPECT_EQ(closest("pahts", words), "paths");
  EXPECT_EQ(closest("create_cq", words), "ibv_create_cq");
  EXPECT_EQ(closest("ibv_cq", words), "ibv_create_cq");
  EXPECT_EQ(closest("cq_ibv", words), std::nullopt);
  EXPECT_EQ(closest("colour", words), std::nullopt);
}

}  // namespace
}  // namespace verbstorm
