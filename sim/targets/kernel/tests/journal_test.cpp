#include "sim/targets/kernel/journal.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "sim/report/phrases.hpp"
#include "sim/targets/kernel/complaint.hpp"
#include "sim/targets/kernel/module/protocol.h"

namespace verbstorm::kernel {
namespace {

using namespace std::chrono_literals;

Story story_of(const std::string& journal) {
  Sources sources("", {"mine"});
  return read_story("@1000000\t1\trunner\tbegin\n" + journal, sources);
}

std::string logged(int milliseconds, std::initializer_list<std::string_view> lines) {
  std::string records;
  for (const std::string_view line : lines)
    records += fmt::format("4,1,{},-;{}\n", 1'000'000 + 1000 * milliseconds, line);
  return records;
}

TEST(KernelJournal, CallsTheLogAndFaultsShareOneTimeline) {
  const int point = VS_ib_alloc_pd;
  const Story story = story_of(fmt::format(
      "@1000001\t1\trunner\tarmed\tat=alloc,fail=ENOMEM\n"
      "@1000002\t1\trunner\tarmed\tat=ib_alloc_pd,nth=2,fail=ENOMEM\n"
      "@1001000\t1\trunner\tstep\tconnect\n"
      "@1002000\t7\tsh\tcall\t{0}\t\tmake.isra.0+0x10/0x80 [mine]\t1\t0\t1\tsf\n"
      "@1002100\t7\tsh\tmade\tpd#1\n"
      "@1004000\t7\tsh\tfault\t{0}\t\tmake+0x10/0x80 [mine]\t1\t0\t1\tsf\n{1}@1005000\t7\tsh\tfini",
      point, logged(3, {"one\\x0atwo \\x5c"})));
  std::vector<std::string> lines;
  lines.reserve(story.trace.size());
  for (const TraceLine& line : story.trace)
    lines.push_back(fmt::format("{} {}|{}", line.time / 1ms, line.text, line.remark));
  EXPECT_THAT(lines, testing::ElementsAre("1 connect|", "2 ib_alloc_pd = pd#1 (make)|", "3 one|", "3 two \\|",
                                          "4 ib_alloc_pd (make)|fault: fails with ENOMEM"));
  EXPECT_THAT(story.fired, testing::ElementsAre(false, true));
  ASSERT_EQ(story.visits.size(), 1);
  EXPECT_EQ(story.visits[0].step + story.visits[0].function, "connectmake");
  EXPECT_FALSE(story.ended);
  EXPECT_TRUE(story.findings.empty());
}

TEST(KernelJournal, AnOopsHasItsOwnTimeItsTaskAndItsWholeTrace) {
  const std::string journal = logged(250, {"BUG: kernel NULL pointer dereference, address: 0000000000000008",
                                           "CPU: 1 UID: 0 PID: 42 Comm: kworker/u8:1 Tainted: G",
                                           "RIP: 0010:theirs+0x4/0x20 [ib_core]", "Call Trace:", " <TASK>",
                                           " ? guess+0x1/0x2 [mine]", " vs_ib_free_cq+0x30/0x90 [verbstorm]",
                                           " tidy+0x18/0x40 [mine]", " kthread+0xcf/0x100", " </TASK>"}) +
                              logged(900, {"Kernel panic - not syncing: Fatal exception"});
  EXPECT_TRUE(has_finding(journal));
  const Story story = story_of(journal);
  ASSERT_EQ(story.findings.size(), 1);
  const Finding& oops = story.findings[0];
  EXPECT_EQ(oops.kind, "crash");
  EXPECT_EQ(oops.time, 250ms);
  EXPECT_EQ(oops.task, 42);
  EXPECT_EQ(report::source_of(oops), "tidy+0x18 [mine]");
  std::vector<std::string> functions;
  for (const Frame& frame : oops.stacks.at(0).frames) functions.push_back(frame.function);
  EXPECT_THAT(functions, testing::ElementsAre("theirs", "tidy", "kthread"));
}

TEST(KernelJournal, EachComplaintHasItsKind) {
  const std::pair<const char*, const char*> cases[] = {
      {"WARNING: CPU: 0 PID: 7 at a/b.c:12 f+0x1/0x2 [mine]", "kernel-log: WARNING at a/b.c:12 f"},
      {"BUG kmalloc-128 (Tainted: G   O ): Poison overwritten",
       "memory-error: BUG kmalloc-128: Poison overwritten"},
      {"Oops: general protection fault, probably for non-canonical address 0x6b6b6b6b6b6b6b83: 0000 [#1] SMP",
       "memory-error: a pointer was read from freed memory, and followed"},
      {"refcount_t: underflow; use-after-free.", "memory-error: refcount_t: underflow; use-after-free."},
      {"INFO: task sh:12 blocked for more than 120 seconds.",
       "hang: INFO: task sh:12 blocked for more than 120 seconds."},
      {"Oops: int3: 0000 [#1] SMP", "crash: Oops: int3"}};
  for (const auto& [headline, expected] : cases) {
    const Finding finding = story_of(logged(1, {headline})).findings.at(0);
    EXPECT_EQ(finding.kind + ": " + finding.message, expected);
    EXPECT_EQ(is_emulators_fault(finding), finding.message == "Oops: int3");
  }
  EXPECT_FALSE(has_finding(logged(1, {"mine: BUG: is only a word here", "BUG reports go to the list"})));
}

}  // namespace
}  // namespace verbstorm::kernel
