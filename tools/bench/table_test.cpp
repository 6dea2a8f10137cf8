#include "tools/bench/table.hpp"

#include <gmock/gmock.h>

namespace verbstorm::bench {
namespace {

using enum Target::Of;
using enum Target::Bound;

TEST(BenchTable, TheMedianIgnoresAnOutlier) {
  EXPECT_EQ(median({900, 2, 1}), 2);
  EXPECT_EQ(median({4, 900, 2, 1}), 3);
}

TEST(BenchTable, AMissedTargetIsShownAsMissed) {
  const auto verdict = [](Target target) { return line({"a/b", "s", "c", target, {6, 7, 90}, {10, 10, 1}}); };
  EXPECT_THAT(verdict({ratio, at_least, 0.69}), testing::HasSubstr(" met "));
  EXPECT_THAT(verdict({ratio, at_least, 0.71}), testing::HasSubstr("MISSED"));
  EXPECT_THAT(verdict({figure, at_most, 7}), testing::HasSubstr(" met "));
  EXPECT_THAT(verdict({figure, at_most, 6.9}), testing::HasSubstr("MISSED"));
}

}  // namespace
}  // namespace verbstorm::bench
