#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "sim/core/files.hpp"
#include "sim/core/finding_kinds.hpp"
#include "sim/targets/program/fault_list.hpp"
#include "sim/targets/program/search/suppressions.hpp"
#include "sim/targets/program/search/timing_faults.hpp"
#include "sim/targets/program/shared/board.hpp"

namespace verbstorm::exec {
namespace {

using faults::Fault;
using faults::Point;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ExecFaults, AFileMayBeYamlOrOneFaultOnEachLine) {
  const std::vector expected{parse_program_fault("at=ibv_create_cq,hold=ibv_dealloc_pd,limit=1s"),
                             parse_program_fault("at=ESTABLISHED,drop=true")};
  const std::string list =
      "- {at: ibv_create_cq, hold: {until: ibv_dealloc_pd, limit: 1s}}\n- at=ESTABLISHED,drop\n";
  EXPECT_EQ(parse_fault_list(list, "f"), expected);
  EXPECT_EQ(parse_fault_list("version: 1\nfaults:\n" + list, "f"), expected);
  EXPECT_EQ(parse_fault_list("# Two.\n" + to_string(expected[0]) + "\r\n\n" + to_string(expected[1]), "f"),
            expected);
  const std::string mark = "\xef\xbb\xbf";
  EXPECT_EQ(parse_fault_list(mark + list, "f"), expected);
  EXPECT_EQ(parse_fault_list(mark + "A" + to_string(expected[0]).substr(1), "f"), std::vector{expected[0]});
}

TEST(ExecFaults, AMistakeIsPlaced) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"- {at: ibv_create_cq,\n   side: client, fail: ENOMEM}", "f:2:4: an unmodified program has no sides"},
      {"at=ibv_create_cq,fail=ENOMEM\nat=alloc,fail=ENOMEM", "f:2: alloc is a point"},
      {"steps: []", "f:1:1: unexpected \"steps\""},
      {"- {at: [", "f:1:"},
      {"  - {at: ibv_alloc_pd, delay: 1ms}\n- {at: ibv_reg_mr, fail: ENOMEM}",
       "f:2:1: a second YAML document"},
      {"- {at: ibv_alloc_pd, delay: 1ms}\n---\n- {at: ibv_reg_mr, fail: ENOMEM}", "f:3:1: a second YAML"},
      {"faults:\n- at=ibv_alloc_pd,delay=1ms\nfaults:\n- at=ibv_reg_mr,fail=EIO",
       "f:3:1: 'faults' is given twice"},
      {"- {at: ibv_alloc_pd, delay: [1ms, 2ms]}", "f:1:22: 'delay' needs one value"},
      {"- {at: ibv_alloc_pd, delay: 1ms, at: ibv_reg_mr}", "f:1:34:"},
      {"# Nothing.\n", "f holds no faults"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { parse_fault_list(mistake.first, "f"); },
                ThrowsMessage<BadInput>(HasSubstr(mistake.second)));
  }
}

TEST(ExecFaults, AliasesCannotBlowAFileUp) {
  std::string text = "- &a [" + std::string(2000, ',') + "]\n";
  for (int copy = 0; copy < 1000; ++copy) text += "- *a\n";
  EXPECT_THAT([&] { parse_fault_list(text, "f"); },
              ThrowsMessage<BadInput>(HasSubstr("with aliases expanded")));
}

TEST(ExecSuppressions, AreReadAsPeopleSaveThem) {
  using namespace std::string_view_literals;
  for (const std::string_view text :
       {"\xef\xbb\xbfleak\r\n"sv, "\xff\xfel\0e\0a\0k\0"sv, "#\rLeak\xc2\xa0"sv}) {
    Suppressions suppressions;
    suppressions.add(text, "f");
    std::vector<Finding> findings = {{.kind = "leak"}};
    suppressions.apply(findings);
    EXPECT_TRUE(findings.empty()) << text;
  }
}

TEST(ExecSuppressions, AMisspeltKindIsRefused) {
  EXPECT_THAT([] { Suppressions().add("leaks:setup", "f"); },
              ThrowsMessage<BadInput>(HasSubstr("f:1: \"leaks\" is no kind of finding; did you mean leak?")));
}

TEST(ExecSuppressions, KnowTheKindsThatTheManualLists) {
  std::set<std::string> listed;
  std::istringstream page(read_file(VERBSTORM_SOURCE_DIR "/docs/checks.md"));
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("| `")) continue;
    std::istringstream cell(line.substr(2, line.find(" |") - 2));
    for (std::string word; cell >> word;) listed.insert(word.substr(1, word.rfind('`') - 1));
  }
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(finding_kinds));
}

TEST(ExecFaults, AProcessIsSelectedByNameNumberOrArguments) {
  ProcessRecord slot{.program = {"rping"}, .number = 2};
  const std::string_view arguments("rping\0-c\0-a\0host", 16);
  for (const char* selector : {"", "rping", "/usr/bin/rping", "rping[2]", "rping -c", "rping host -c"}) {
    EXPECT_TRUE(selects(selector, slot, arguments)) << selector;
  }
  for (const char* selector : {"ping", "rping[1]", "rping -s", "rping hos"}) {
    EXPECT_FALSE(selects(selector, slot, arguments)) << selector;
  }
}

TEST(ExecSuppressions, MatchKindAndAnyFrame) {
  Suppressions suppressions;
  suppressions.add("leak: setup_*\n*:rping[2]\n", "f");
  std::vector<Finding> findings = {
      {.kind = "leak", .message = "hidden", .stacks = {{"made at", {{"inner"}, {"setup_buffers"}}}}},
      {.kind = "crash", .message = "kept", .stacks = {{"at", {{"setup_buffers"}}}}, .process = "rping2"},
      {.kind = "crash", .message = "hidden", .process = "rping[2]"}};
  suppressions.apply(findings);
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].message, "kept");
  EXPECT_THAT([&] { suppressions.add("\nsetup_buffers", "g"); }, ThrowsMessage<BadInput>(HasSubstr("g:2")));
}

TEST(ExecFuzz, DrawsOnlyDelaysAndLeavesAServersStartAlone) {
  const std::vector<run::Process> processes = {{"server[1]",
                                                0,
                                                {{Point::call(Op::rdma_bind_addr), {}, 1, 1},
                                                 {Point::call(Op::rdma_listen), {}, 1, 1},
                                                 {Point::call(Op::rdma_get_cm_event), {}, 1, 2},
                                                 {Point::call(Op::rdma_destroy_id), {}, 1, 1}}}};
  Random random(1);
  Random same(1);
  for (int run = 0; run < 100; ++run) {
    const auto faults = draw_timing_faults(processes, random);
    EXPECT_EQ(faults, draw_timing_faults(processes, same));
    EXPECT_FALSE(faults.empty());
    for (const Fault& fault : faults) {
      EXPECT_TRUE(faults::only_delays(fault.action));
      EXPECT_THAT(to_string(fault),
                  testing::ContainsRegex("^at=rdma_(get_cm_event|destroy_id),process=server"));
    }
  }
}

TEST(ExecFuzz, HoldsAServerOfSeveralClientsOnceItListens) {
  const auto holds_after_listen = [](std::uint32_t clients) {
    run::Process server{.name = "server", .visits = {{Point::call(Op::rdma_listen)}}};
    for (std::uint32_t nth = 1; nth <= clients; ++nth)
      server.visits.push_back({.at = Point::event(RDMA_CM_EVENT_CONNECT_REQUEST), .nth = nth});
    Random random(1);
    std::set<std::string> drawn;
    for (int run = 0; run < 100; ++run) {
      for (const Fault& fault : draw_timing_faults({&server, 1}, random)) {
        if (fault.at == Point::call(Op::rdma_listen)) drawn.insert(to_string(fault));
      }
    }
    return drawn;
  };
  EXPECT_THAT(holds_after_listen(1), testing::IsEmpty());
  EXPECT_THAT(holds_after_listen(2), testing::ElementsAre("at=rdma_listen,process=server,delay_after=3s"));
}

}  // namespace
}  // namespace verbstorm::exec
