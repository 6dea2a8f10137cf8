#include "sim/core/stack.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <boost/context/fiber.hpp>
#include <cstdlib>

namespace verbstorm {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;

constexpr int capturing_line = __LINE__ + 2;
[[gnu::always_inline]] inline RawStack inlined_capture() {
  return capture_stack();
}

[[gnu::noinline]] RawStack outer_capture() {
  return inlined_capture();
}

[[gnu::noinline]] RawStack capture_from_caller() {
  return capture_stack(__builtin_return_address(0));
}

TEST(Stack, NamesInlinedAndOrdinaryFrames) {
  const auto frames = symbolise(outer_capture());
  ASSERT_GE(frames.size(), 3U);
  EXPECT_THAT(frames[0].function, HasSubstr("inlined_capture"));
  EXPECT_EQ(location(frames[0]), fmt::format("sim/core/stack_test.cpp:{}", capturing_line));
  EXPECT_EQ(frames[1].function, "verbstorm::(anonymous namespace)::outer_capture");
  EXPECT_EQ(frames[1].line, capturing_line + 4);
}

TEST(Stack, LeavesOutFramesInsideTheGivenOne) {
  EXPECT_THAT(symbolise(capture_from_caller()).at(0).function, HasSubstr("TestBody"));
}

TEST(Stack, PassesThroughALibraryWithoutFramePointers) {
  static RawStack stack;
  int numbers[] = {2, 1};
  std::qsort(numbers, 2, sizeof(int), [](const void*, const void*) {
    stack = capture_stack();
    return 0;
  });
  EXPECT_THAT(symbolise(stack), Contains(Field(&Frame::module, HasSubstr("libc.so"))));
  EXPECT_THAT(symbolise(stack), Contains(Field(&Frame::function, testing::EndsWith("_Test::TestBody"))));
}

TEST(Stack, WorksOnASmallFiberStack) {
  std::vector<Frame> frames;
  boost::context::fiber fiber(std::allocator_arg, boost::context::fixedsize_stack(64 << 10),
                              [&](boost::context::fiber&& caller) {
                                frames = symbolise(outer_capture());
                                return std::move(caller);
                              });
  fiber = std::move(fiber).resume();
  EXPECT_THAT(frames, Contains(Field(&Frame::function, HasSubstr("outer_capture"))));
}

TEST(Stack, TheCulpritIsTheProgramsOwnFrame) {
  const std::vector<Frame> frames{{"before", "sim/checks/checker.cpp", 1, "/bin/verbstorm"},
                                  {"rdma_create_qp", "", 0, "/lib/librdmacm.so.1"},
                                  {"ibv_post_send", "/usr/include/infiniband/verbs.h", 9, "/bin/rping"},
                                  {"", "", 0, "/bin/rping", 0x3f10}};
  ASSERT_EQ(culprit(frames), &frames[3]);
  EXPECT_EQ(location(frames[3]), "rping+0x3f10");
  EXPECT_EQ(culprit({frames[0]}), nullptr);
}

}  // namespace
}  // namespace verbstorm
