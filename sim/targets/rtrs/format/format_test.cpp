#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "sim/core/files.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

const std::filesystem::path source_folder = VERBSTORM_SOURCE_DIR;

Scenario frozen(const std::string& name) {
  return load_scenario(source_folder / "sim/targets/rtrs/format/version1" / name);
}

Scenario parsed(std::string_view text) {
  return parse_scenario(text, "f.yaml");
}

std::string refusal(std::string_view text) {
  try {
    parsed(text);
  } catch (const BadInput& error) {
    return error.what();
  }
  return "accepted";
}

std::string times(int count, std::string_view text) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Version1, KeepsItsSettings) {
  const Scenario scenario = frozen("every-key.yaml");
  EXPECT_EQ(scenario.description, "Two lines,\nand a \"quote\": #1");
  EXPECT_EQ(scenario.seed, UINT64_MAX);
  EXPECT_EQ(scenario.server, (ServerSettings{Implementation::user, 16, 32768, true, 250ms, 3, 1500ms}));
  EXPECT_EQ(scenario.client, (ClientSettings{Implementation::user, 3, 2, true, 2, 1, true,
                                             Policy::min_latency, 3s, 0s, 7, 1s, 4}));
  EXPECT_EQ(network_shape(scenario).links, 2);
  ASSERT_EQ(scenario.faults.size(), 7U);
  EXPECT_EQ(scenario.faults[2],
            faults::parse_fault("at=ibv_create_cq,hold.until=ibv_dealloc_pd,hold.limit=1s"));
  EXPECT_EQ(why_skipped(scenario, Backend::sim, "siw"), "none, either");
  EXPECT_EQ(why_skipped(scenario, Backend::siw, ""), "no reason");
  EXPECT_THAT(why_skipped(scenario, Backend::rxe, "").value_or(""), HasSubstr("as hardware does"));
  EXPECT_EQ(why_skipped(scenario, Backend::sim, "rxe"), std::nullopt);
}

TEST(Version1, KeepsItsDefaults) {
  const Scenario scenario = parsed("steps: [io]");
  EXPECT_EQ(scenario.name, "f");
  EXPECT_EQ(scenario.server, (ServerSettings{Implementation::user, 4, 8192, false, 2s, 5, 30s}));
  EXPECT_EQ(scenario.client, (ClientSettings{Implementation::user, 1, 0, false, 1, 0, false,
                                             Policy::min_inflight, 10s, 100ms, -1, 2s, 5}));
  EXPECT_EQ(scenario.steps,
            (Steps{{Io{1, 512, 1, Io::Mix::both, 1, false, Io::Via::io, true, Io::Errors::none}}}));
}

TEST(Version1, KeepsItsSteps) {
  using Control = PathControl::Verb;
  using Change = NetworkChange::Verb;
  using enum Expect::Counter;
  using enum Mutation::How;
  const Scenario scenario = frozen("every-key.yaml");
  ServerSettings shallow = scenario.server;
  shallow.queue_depth = 2;
  const Steps expected{
      {Open{2, any_error}},
      {PathControl{Control::add_path, 2, Side::client, EEXIST}},
      {PathControl{Control::remove_path, 1, Side::client, any_outcome}},
      {PathControl{Control::disconnect, 1, Side::server}},
      {PathControl{Control::reconnect, 2}},
      {SetPolicy{Policy::round_robin}},
      {Io{9, 8192, 3, Io::Mix::read, 2, true, Io::Via::polled, false, Io::Errors::all}},
      {WaitIo{}},
      {NetworkChange{Change::link_down, 1, Side::server}},
      {NetworkChange{Change::link_up, 1}},
      {NetworkChange{Change::remove_route}},
      {NetworkChange{Change::add_route}},
      {NetworkChange{.verb = Change::remove_device, .hardware = true}},
      {NetworkChange{Change::add_device}},
      {NetworkChange{.verb = Change::blackhole, .one_way = true}},
      {NetworkChange{.verb = Change::loss, .percent = 20}},
      {NetworkChange{Change::heal}},
      {StopServer{}},
      {StartServer{}},
      {StartServer{shallow, EADDRINUSE}},
      {Application{1ms, EIO, EPERM}},
      {ScriptedPeer{Side::client,
                    1,
                    {{omit, Message::connect, 2}, {set, Message::write, 1, Field::chunk, 9}},
                    ScriptedPeer::Outcome::dropped}},
      {ScriptedPeer{Side::server, 0, {{repeat, Message::response}, {late, Message::heartbeat_ack}}}},
      {Sleep{2ms}},
      {Inject{faults::parse_fault("at=alloc,fail=ENOMEM")}},
      {Expect{Side::client,
              2,
              Expect::State::disconnected,
              {{reads, {1, 1}},
               {writes, {2}},
               {inflight, {0, 3}},
               {failovers, {4, 4}},
               {reconnects, {5, 5}},
               {failed_reconnects, {6, 6}},
               {link_ups, {7, 7}},
               {link_downs, {8, 8}}},
              ENODEV,
              9s}},
      {Converge{}},
      {Parallel{{{{Close{}}}, {{Open{}}, {Close{}}}, {}}}},
      {Repeat{2, {{Close{}}}}},
  };
  ASSERT_EQ(scenario.steps.size(), expected.size());
  std::set<std::string_view> names{"close", "crash_server", "disk", "probe",
                                   "run_out"};  // All but the first came after the file.
  for (std::size_t at = 0; at < expected.size(); ++at) {
    EXPECT_TRUE(scenario.steps[at] == expected[at])
        << to_yaml(scenario.steps[at]) << " is not " << to_yaml(expected[at]);
    names.insert(name(expected[at]));
  }
  EXPECT_EQ(names.size(), step_kinds().size());
}

TEST(Version1, KeepsItsFindings) {
  const Scenario scenario = frozen("finding.yaml");
  EXPECT_TRUE(scenario.lenient);
  EXPECT_EQ(scenario.replay, (run::Recording{"0123abcd", "", "some-defect", "pct", 0xfedcba9876543210,
                                             "use-after-destroy", "rdma_create_qp used pd#1", "1 2 3"}));
}

TEST(Saving, GivesBackEveryFile) {
  int files = 0;
  for (const char* folder : {"scenarios", "sim/targets/rtrs/format/version1"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(source_folder / folder)) {
      if (entry.path().extension() != ".yaml") continue;
      const Scenario scenario = load_scenario(entry.path());
      EXPECT_TRUE(parsed(to_yaml(scenario)) == scenario) << to_yaml(scenario);
      ++files;
    }
  }
  EXPECT_GT(files, 40);
}

TEST(Saving, LeavesOutDefaults) {
  const Scenario scenario{.name = "n",
                          .client = {.paths = 2},
                          .steps = {{Open{}}, {Io{.count = 3}}, {StartServer{ServerSettings{}}}}};
  EXPECT_EQ(to_yaml(scenario),
            "version: 1\nname: n\nclient: {paths: 2}\nsteps:\n  - open\n  - io: {count: 3}\n"
            "  - start_server: {queue_depth: 4}\n");
}

TEST(Refusals, NameWhatASecondClientOrRnbdNeeds) {
  const std::pair<const char*, const char*> cases[] = {
      {"steps: [open: {client: 1}]", "set clients: 2"},
      {"steps: [start_server: {server: 1}]", "set servers: 2"},
      {"{clients: 3, client: {paths: 3}, steps: [open]}", "9 paths in all"},
      {"steps: [open: {device: small}]", "set service: rnbd"},
      {"steps: [io: {mix: flush}]", "set service: rnbd"},
      {"steps: [disk: {fail: EIO}]", "set service: rnbd"},
      {"steps: [probe: messages]", "set service: rnbd"},
      {"{service: rnbd, steps: [application: {delay: 1s}]}", "RNBD has no 'application'"},
      {"{service: rnbd, steps: [scripted_server]}", "does not speak RNBD"},
      {"{clients: 2, server: {implementation: kernel}, steps: [open]}", "remove 'clients'"},
      {"steps: [scripted_client: {twists: [{rewrite: read.type}]}]", "'rewrite' needs a value"}};
  for (const auto& [text, advice] : cases) EXPECT_THAT(refusal(text), testing::HasSubstr(advice)) << text;
}

TEST(Saving, KeepsAwkwardText) {
  for (const char* text :
       {"null", "~", " a", "a: b", "- a", "#", "a\tb\r\n", "\x01", "\\", "caf\xC3\xA9\xC2\xA0", "[", "*a"}) {
    const Scenario scenario{.name = text, .steps = {{Open{}}}};
    EXPECT_EQ(parsed(to_yaml(scenario)).name, text);
  }
}

TEST(Input, IsTakenAsPeopleWriteIt) {
  const Scenario clean = parsed(
      "steps:\n  - io: {size: 4KiB}\n  - sleep: 1500ms\n  - open: {error: ETIMEDOUT}\n"
      "  - inject: {at: ROUTE_RESOLVED, become: ROUTE_ERROR}\n");
  const std::string loose =
      "Steps:\r\n- IO:\r\n    size: 4k # a page\r\n\t\r\n- sleep:\t1.5 s\r\n- open: {error: etimedout}\r\n"
      "- inject: {At: rdma_cm_event_route_resolved, BECOME: Route_Error}";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : loose) utf16 += {letter, '\0'};
  for (const std::string& text : {loose, "\xEF\xBB\xBF" + loose, "---\n" + loose + "\n---\n", utf16}) {
    EXPECT_TRUE(parsed(text) == clean) << text;
  }
  for (const char* size : {"4096", "'4 KiB'", "4\xC2\xA0KiB"}) {
    EXPECT_TRUE(parsed(std::string("steps: [io: {size: ") + size + "}]").steps[0] == clean.steps[0]) << size;
  }
}

TEST(Input, IsRefusedWithItsPlaceAndTheLikelyFix) {
  struct Case {
    const char* text;
    const char* place;
    const char* fix;
  };
  const Case cases[] = {
      {"", "1:1", "begin with 'steps:'"},
      {"```yaml\nsteps: [open]\n```\n", "1:1", "Markdown fence"},
      {"name: a\n", "1:1", "'steps' is missing"},
      {"steps: []\n", "1:1", "no steps"},
      {"step: [open]\n", "1:1", "did you mean 'steps'"},
      {"steps:\n  - opne\n", "2:5", "did you mean 'open'"},
      {"steps:\n  - io: {cuont: 2}\n", "2:10", "did you mean 'count'"},
      {"steps:\n  - io: {count:2}\n", "2:10", "'count: 2'"},
      {"steps: [open]\nsteps: [close]\n", "2:1", "already given on line 1"},
      {"steps:\n\t- open\n", "2:1", "use spaces"},
      {"steps:\n  - sleep: 5\n", "2:12", "5s"},
      {"steps:\n  - sleep:\n", "2:5", "missing"},
      {"steps:\n  - io:\n    count: 2\n", "3:5", "indent 'count' under 'io'"},
      {"steps:\n  - io: {count: 2\n", "2:9", "add the '}'"},
      {"steps:\n  - io: {count: 2\n  - io: {count: 3}\n  - close\n", "2:9", "add the '}'"},
      {"name: a\nsteps: [open, close\n", "2:8", "add the ']'"},
      {"steps:\n  - open: {paths: 3}\n", "2:19", "client: {paths: 3}"},
      {"faults:\n  - {at: ADDR_RESOLVED, side: server, drop: true}\nsteps: [open]\n", "2:25", "side: client"},
      {"steps:\n  - inject: {at: rdma_accept, side: client, fail: EIO}\n", "2:31", "side: server"},
      {"steps:\n  - reconnect: {path: 1}\n", "2:23", "client: {paths: 2}"},
      {"steps:\n  - io: {size: 8KiB}\n", "2:9", "raise the server's chunk_size"},
      {"steps:\n  - expect: {within: 1s}\n", "2:13", "expects nothing"},
      {"steps:\n  - expect: {side: server, reconnects: 1}\n", "2:13", "only the client"},
      {"steps:\n  - scripted_client: {twists: [omit: accept]}\n", "2:38", "use scripted_server"},
      {"server: {chunk_size: 12KiB}\nsteps: [open]\n", "1:22", "use 16KiB"},
      {"server: {chunk_size: 1MiB, queue_depth: 512}\nsteps: [open]\n", "1:9", "lower queue_depth to 256"},
      {"client: {devices: 2}\nsteps: [open]\n", "1:19", "raise 'paths'"},
      {"client: {paths: 9}\nsteps: [open]\n", "1:17", "8"},
      {"faults:\n  - {at: ibv_creat_cq, fail: EIO}\nsteps: [open]\n", "2:6", "ibv_create_cq"},
      {"faults:\n  - {at: alloc, path: 1, fail: ENOMEM}\nsteps: [open]\n", "2:17", "no path 1"},
      {"new_key: 1\nversion: 2\n", "2:10", "format version 2"},
      {"steps: [open]\n---\nsteps: [open]\n", "3:1", "its own file"},
      {"steps: &a [*a]\n", "1:12", "inside its anchor"},
  };
  for (const Case& entry : cases) {
    EXPECT_THAT(refusal(entry.text),
                testing::AllOf(StartsWith(std::string("f.yaml:") + entry.place + ": "), HasSubstr(entry.fix)))
        << entry.text;
  }
}

TEST(Input, HasLimits) {
  EXPECT_THAT(refusal(times(1 << 20, "#") + "\n"), HasSubstr("larger than 1 MiB"));
  EXPECT_THAT(refusal("steps: " + times(40, "[") + times(40, "]")), HasSubstr("more than 32 deep"));
  EXPECT_THAT(
      refusal("steps: [" + times(2, "repeat: {times: 1, steps: [" + times(6000, "open,") + "]},") + "]"),
      HasSubstr("more than 10000 steps"));
  EXPECT_THAT(refusal("steps: [repeat: {times: 1000000, steps: [repeat: {times: 1000000, steps: []}]}]"),
              HasSubstr("lower 'times'"));
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level) {
    bomb += "a" + std::to_string(level) + ": &a" + std::to_string(level) + " [" +
            times(8, "*a" + std::to_string(level - 1) + ",") + "]\n";
  }
  EXPECT_THAT(refusal(bomb), HasSubstr("with aliases expanded"));
  EXPECT_EQ(parsed("steps: [&a {io: 2}, *a]").steps.size(), 2U);
}

TEST(Schema, IsInStepWithTheParser) {
  if (read_file(source_folder / "scenarios/scenario.schema.json") == json_schema()) return;
  const auto fresh = std::filesystem::absolute("scenario.schema.json");
  write_file(fresh, json_schema());
  FAIL() << "the grammar has changed; copy " << fresh << " to scenarios/";
}

// Faults have a parser of their own, so their part of the schema is not made from it.
TEST(Schema, KnowsEachKeyOfAFault) {
  const std::string schema = json_schema();
  for (const faults::Fault& fault : frozen("every-key.yaml").faults) {
    for (const auto& [key, value] : faults::to_fields(fault)) {
      EXPECT_THAT(schema.substr(schema.find(R"("fault": {)")),
                  HasSubstr('"' + key.substr(key.find('.') + 1) + "\": {"));
    }
  }
}

TEST(Format, TabsInQuotesAreKeptAndOtherTabsAreSpaces) {
  const Scenario tabbed = parse_scenario(
      "name:\tplain\t\n\t\ndescription\t: \"a\tb\"\t# c\n\t# d\nsteps:\t\n  -\topen\t\n  "
      "-\tio:\t{count:\t2,\tdepth: 1\t}\n",
      "x");
  EXPECT_EQ(
      tabbed,
      parse_scenario("{name: plain, description: \"a\\tb\", steps: [open, io: {count: 2, depth: 1}]}", "x"));
  EXPECT_EQ(tabbed.description, "a\tb");
}

}  // namespace
}  // namespace verbstorm::scenario
