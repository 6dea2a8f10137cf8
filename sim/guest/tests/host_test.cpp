#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sim/core/failure.hpp"
#include "sim/guest/channel.hpp"
#include "sim/guest/relay.hpp"
#include "sim/host/kernel_log.hpp"
#include "sim/host/sockets.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Channel, ReassemblesAMessageThatArrivesAByteAtATime) {
  const SocketPair direct;
  const Request sent{.command = {"a b", "", std::string("\0\n", 2)}, .folder = "/x", .umask = 022};
  Channel(direct.ours.get()).send(MessageKind::run, encode(sent));
  const std::string bytes = receive_packet(direct.theirs.get()).bytes;

  const SocketPair slow;
  Channel receiver(slow.ours.get());
  for (const char& byte : bytes) {
    EXPECT_FALSE(receiver.next());
    ASSERT_TRUE(write_all(slow.theirs.get(), {&byte, 1}) && receiver.fill());
  }
  const std::string body = receiver.next().value().body;
  EXPECT_EQ(decode<Request>(body).command, sent.command);
  EXPECT_EQ(decode<Request>(body).umask, 022);
  EXPECT_THROW(decode<Request>(body.substr(0, body.size() - 1)), RigBroke);
}

TEST(Relay, ASilentGuestHasHungAndShowsItsConsole) {
  const SocketPair channel;
  const Descriptor console = memory_file("last words\r\n");
  const auto run = [&] {
    relay_command({channel.ours.get(), console.get()}, {"true"},
                  {.silence_limit = std::chrono::milliseconds(1)});
  };
  EXPECT_THAT(run, ThrowsMessage<RigBroke>(testing::AllOf(HasSubstr("hung"), HasSubstr("last words"))));
}

TEST(KernelLog, AComplaintRunsFromItsHeadlineToTheEndOfItsTrace) {
  const auto complaint = KernelLog::find_complaint({"rtrs_client L353: Failed IB_WR_REG_MR",
                                                    "WARNING: CPU: 0 PID: 7 at rxe_pool.c:116",
                                                    "Call Trace:", "---[ end trace 0 ]---", "later"});
  ASSERT_TRUE(complaint);
  EXPECT_THAT(complaint->lines, ElementsAre(complaint->headline, "Call Trace:", "---[ end trace 0 ]---"));
  EXPECT_THAT(complaint->headline, HasSubstr("rxe_pool.c"));
}

TEST(KernelLog, ADriversOwnErrorsAreNoComplaint) {
  EXPECT_FALSE(KernelLog::find_complaint({"rtrs_server L1: error -110", "DEBUG: not a BUG: at all"}));
}

}  // namespace
}  // namespace verbstorm::host
