#include <gmock/gmock.h>
#include <yaml-cpp/yaml.h>

#include "sim/report/formats.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/story.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

constexpr ObjectRef id{ObjectKind::id, 1};
constexpr ObjectRef pd{ObjectKind::pd, 1};

RunResult race() {
  const auto line = [](TraceKind kind, Time time, TaskId task, const char* text,
                       std::vector<ObjectRef> objects, const char* remark = "") {
    return TraceLine{kind,
                     text,
                     std::move(objects),
                     remark,
                     time,
                     task,
                     task == 1 ? "client: connect" : "client: cm events"};
  };
  RunResult result{.scenario = "cq-qp-race",
                   .backend = "sim",
                   .device = "sim-strict",
                   .seed = 7,
                   .verdict = Verdict::fail,
                   .faults_fired = 1,
                   .trace_hash = 0xabc};
  result.trace = {line(TraceKind::call, 0s, 1, "rdma_resolve_addr id#1", {id}),
                  line(TraceKind::call, 0s, 3, "ibv_alloc_pd pd#2", {{ObjectKind::pd, 2}}),
                  line(TraceKind::event, 0s, 2, "ADDR_RESOLVED id#1", {id}),
                  line(TraceKind::fault, 0s, 2, "ibv_create_cq", {}, "fault: held for 3 s"),
                  line(TraceKind::note, 2s, 1, "timed out", {}),
                  line(TraceKind::call, 2s, 1, "ibv_dealloc_pd pd#1", {pd})};
  result.findings = {{.kind = "use-after-destroy",
                      .message = "rdma_create_qp used pd#1, which \"connect\" destroyed at 2.000 s",
                      .objects = {pd},
                      .stacks = {{"called at", {{"build", "rtrs/client/connection.cpp", 88, "librtrs.so"}}}},
                      .time = 3s,
                      .task = 2,
                      .task_name = "client: cm events",
                      .trace_position = result.trace.size()}};
  result.replay = "out/cq-qp-race/replay.yaml";
  return result;
}

RunResult with_text(const std::string& text) {
  RunResult result = race();
  Finding& finding = result.findings.front();
  for (std::string* field :
       {&result.scenario, &result.backend, &result.device, &result.defect, &result.reason, &result.replay,
        &finding.kind, &finding.message, &finding.task_name, &finding.process, &finding.stacks[0].title,
        &finding.stacks[0].frames[0].file, &finding.stacks[0].frames[0].function,
        &finding.details.emplace_back()}) {
    *field = text;
  }
  for (TraceLine& line : result.trace) line.text = line.remark = line.task_name = line.process = text;
  result.findings.push_back(result.findings.front());
  return result;
}

std::vector<RunResult> every_verdict(const RunResult& result) {
  std::vector<RunResult> results(4, result);
  for (std::size_t index = 0; index < results.size(); ++index)
    results[index].verdict = static_cast<Verdict>(index);
  return results;
}

const std::string awkward =
    std::string("<b x='1'>\"&]]>\x1b[2J\r\xff\xc0\x80\xef\xbf\xbf{}") + '\0' + "\xc3\xa9";

void expect_printable(const std::string& text) {
  for (const std::string_view line : lines_of(text)) EXPECT_EQ(printable(line), line);
}

TEST(Story, TellsARaceInColumns) {
  EXPECT_EQ(story(race()), R"(FAIL cq-qp-race: use after destroy, 3.000 s (sim, seed 7)
  rdma_create_qp used pd#1, which "connect" destroyed at 2.000 s      rtrs/client/connection.cpp:88

  time     client: connect           client: cm events
  0.000 s  rdma_resolve_addr id#1
  0.000 s                            ADDR_RESOLVED id#1
  0.000 s                            ibv_create_cq         <- fault: held for 3 s
  2.000 s  timed out
  2.000 s  ibv_dealloc_pd pd#1
  3.000 s                            rdma_create_qp pd#1   <- here

  replay: verbstorm replay out/cq-qp-race/replay.yaml
)");
}

TEST(Story, PointsAtTheOffendingCallOnce) {
  RunResult result = race();
  result.trace.push_back({TraceKind::call, "rdma_create_qp pd#1", {pd}, "", 3s, 2, "client: cm events"});
  ++result.findings.front().trace_position;
  EXPECT_EQ(story(result), story(race()));
}

TEST(Story, KeepsTheWholeNameOfASweptFault) {
  RunResult result = race();
  result.scenario = "ipv6 at=rdma_resolve_route,side=client,path=0,nth=2,fail=ENETUNREACH";
  EXPECT_THAT(story(result), testing::StartsWith("FAIL " + result.scenario + "\n  use after destroy, "));
}

TEST(Story, TellsTasksOfOneNameApart) {
  RunResult result = race();
  result.trace.back().task = 4;
  EXPECT_THAT(story(result),
              testing::ContainsRegex("time +client: connect #1 +client: cm events +client: connect #4\n"));
}

TEST(Story, AHeadingThatIsCutKeepsItsNumber) {
  RunResult result = race();
  const std::string name = "client: a name that is much too long for even the last column";
  for (TraceLine& line : result.trace) line.task_name = name;
  result.findings.front().task_name = name;
  for (const TaskId task : {3U, 4U, 5U}) result.trace[task].task = task;
  for (const char* ending : {"... #3", "... #4", "... #5"}) {
    EXPECT_THAT(story(result), HasSubstr(ending));
    EXPECT_THAT(to_html({&result, 1}), HasSubstr(ending));
  }
}

TEST(Story, FitsOneScreenWhateverTheRun) {
  RunResult result = with_text(std::string(500, 'x'));
  result.scenario = result.backend = result.defect = result.device = result.replay = "name";
  for (TaskId task = 0; task < 20000; ++task) {
    result.trace.push_back(result.trace[task % 6]);
    result.trace.back().task = task % 50;
  }
  result.findings.resize(30, result.findings.front());
  Finding& finding = result.findings.front();
  finding.trace_position = result.trace.size();
  finding.details.resize(100, finding.message);
  finding.stacks.resize(5, {"at", {40, finding.stacks[0].frames[0]}});
  for (const RunResult& each : every_verdict(result)) {
    const std::string text = story(each);
    EXPECT_LE(lines_of(text).size(), 40U) << text;
    for (const std::string_view line : lines_of(text)) EXPECT_LE(width(line), 110U) << line;
  }
  EXPECT_THAT(story(result), HasSubstr("<- here"));
}

TEST(Story, KeepsWhatMattersFromLongAgo) {
  RunResult result = race();
  result.trace.resize(5000,
                      {TraceKind::data, "ibv_post_send qp#9", {{ObjectKind::qp, 9}}, "", 2s, 4, "busy"});
  result.findings.front().trace_position = result.trace.size();
  EXPECT_EQ(story(result), story(race()));
}

TEST(Story, WarningsAreSetApartAndColourIsOptional) {
  RunResult result = race();
  result.verdict = Verdict::pass;
  result.findings.front() = {.kind = "leak", .message = "pd#1 was left", .severity = Severity::warning};
  EXPECT_EQ(story(result), "PASS cq-qp-race (sim, seed 7)\n  warning [leak]: pd#1 was left\n");
  EXPECT_THAT(story(result, {.colour = true}), HasSubstr("\x1b[33mwarning\x1b[0m"));
  EXPECT_FALSE(style_for(-1).colour);
}

TEST(Story, ShowsStacksForSomebodysProgramAndQuotesTheReplay) {
  RunResult result = race();
  result.findings.front().process = "rping[1]";
  result.replay = "my out/it's.yaml";
  EXPECT_THAT(story(result), HasSubstr("  called at\n    rtrs/client/connection.cpp:88  build\n"));
  EXPECT_THAT(story(result), HasSubstr(R"(verbstorm replay 'my out/it'\''s.yaml')"));
}

TEST(Text, SpellsOutWhatIsNotText) {
  EXPECT_EQ(printable("a\n\x1b\x7f\xc2\x9b\xff\xed\xa0\x80\xc3"),
            R"(a\n\x1b\x7f\xc2\x9b\xff\xed\xa0\x80\xc3)");
  EXPECT_EQ(printable("\xc3\xa9\xf0\x9f\x8c\xa9"), "\xc3\xa9\xf0\x9f\x8c\xa9");
  EXPECT_EQ(markup("<a b='c'>\"&"), "&lt;a b=&#39;c&#39;&gt;&quot;&amp;");
  EXPECT_EQ(clip("\xc3\xa9\xc3\xa9\xc3\xa9\xc3\xa9\xc3\xa9", 4), "\xc3\xa9...");
  EXPECT_EQ(clip_heading("rping[1]: thread 12", 17), "rping[1]: t... 12");
  EXPECT_EQ(clip_heading("client: cm events", 14), "client: cm ...");
  EXPECT_EQ(clip_heading("ucx_perftest[2]: thread 1", 16), "ucx_perf...[2] 1");
  EXPECT_EQ(clip_heading("ucx_perftest[2]: main", 16), "ucx_perftest[2]");
  EXPECT_THAT(wrap("one two three", 8), testing::ElementsAre("one two", "three"));
}

TEST(Formats, TextFromUsersStaysText) {
  const std::vector<RunResult> results = every_verdict(with_text(awkward));
  for (const RunResult& result : results) expect_printable(full_story(result));
  for (const std::string& text : {to_html(results), to_junit(results)}) {
    expect_printable(text);
    EXPECT_THAT(
        text, Not(testing::AnyOf(HasSubstr("<b x"), HasSubstr("'1'"), HasSubstr("\"&]"), HasSubstr("]]>"))));
    EXPECT_THAT(text, HasSubstr(markup(awkward)));
  }
  for (const std::string& text : {to_json(results), to_perfetto(results[1])}) {
    expect_printable(text);
    EXPECT_THAT(text, HasSubstr(R"(<b x='1'>\"&]]>\u001b[2J\r\ufffd)"));
  }
}

// JSON is also YAML, so a parser other than its writer can read it.
TEST(Formats, JsonHasThePublicFields) {
  RunResult run = race();
  run.findings.push_back({.kind = "leak", .severity = Severity::warning});
  const YAML::Node json = YAML::Load(to_json({&run, 1}));
  const YAML::Node result = json["results"][0];
  EXPECT_EQ(json["version"].Scalar(), "1");
  const std::map<std::string, std::string> expected{
      {"scenario", "cq-qp-race"}, {"backend", "sim"},    {"device", "sim-strict"},          {"seed", "7"},
      {"verdict", "fail"},        {"faults_fired", "1"}, {"trace_hash", "0000000000000abc"}};
  for (const auto& [key, value] : expected) EXPECT_EQ(result[key].Scalar(), value);
  ASSERT_EQ(result["findings"].size(), 1U);
  EXPECT_EQ(result["findings"][0]["kind"].Scalar(), "use-after-destroy");
  EXPECT_EQ(result["findings"][0]["message"].Scalar(), run.findings[0].message);
  EXPECT_EQ(result["warnings"][0]["kind"].Scalar(), "leak");
}

TEST(Formats, PerfettoGetsEveryLineInOrder) {
  std::vector<std::string> slices;
  double last = -1;
  for (const YAML::Node& event : YAML::Load(to_perfetto(race()))["traceEvents"]) {
    if (event["ph"].Scalar() != "X") continue;
    EXPECT_GT(std::stod(event["ts"].Scalar()), last);
    last = std::stod(event["ts"].Scalar());
    slices.push_back(event["name"].Scalar());
  }
  ASSERT_EQ(slices.size(), 7U);
  EXPECT_EQ(slices.back(), "error: use-after-destroy");
  EXPECT_EQ(last, 3e6);
}

TEST(Formats, JunitCountsEachVerdict) {
  const std::string xml = to_junit(every_verdict(race()));
  EXPECT_THAT(xml, HasSubstr(R"(tests="4" failures="1" errors="1" time="0.000" skipped="1")"));
  EXPECT_THAT(xml, HasSubstr(R"(<failure type="use-after-destroy" message="rdma_create_qp used pd#1)"));
}

TEST(Formats, HtmlDrawsEachFindingAndLoadsNothing) {
  const RunResult result = race();
  const std::string html = to_html({&result, 1});
  EXPECT_THAT(html, HasSubstr("<svg"));
  EXPECT_THAT(html, HasSubstr("ADDR_RESOLVED id#1"));
  EXPECT_THAT(html, Not(testing::AnyOf(HasSubstr("://"), HasSubstr("<script"), HasSubstr("src="))));
}

TEST(Rerun, EachWordIsTheSameWhenPasted) {
  for (const std::string word :
       {"a b", "it's", "one\ntwo", "-n\n\n", "100%\t\\n'\x1b\xff", "$HOME\n`id`", ""}) {
    const std::string command = printable("printf %s. " + shell_word(word));
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> shell(::popen(command.c_str(), "r"), ::pclose);
    std::string echoed(100, '\0');
    echoed.resize(std::fread(echoed.data(), 1, echoed.size(), shell.get()));
    EXPECT_EQ(echoed, word + ".") << command;
  }
  EXPECT_EQ(path_word("-x.yaml"), "./-x.yaml");
}

}  // namespace
}  // namespace verbstorm::report
