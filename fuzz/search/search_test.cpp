// The engine, on a target that is a list of letters. It fails while it holds all of the `needed` ones.

#include <gmock/gmock.h>

#include <fstream>
#include <set>

#include "fuzz/search/campaign.hpp"
#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/report/formats.hpp"
#include "sim/report/story.hpp"

namespace verbstorm::fuzz {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

struct Bug {
  std::string needed = "cg";
  // The kind of each failure in turn, for as long as the last one lasts. An empty one is a pass.
  std::vector<std::string> kinds{"crash"};
  fs::path counter;  // Runs are made in other processes.
};

class Letters final : public run::Input {
 public:
  Letters(const Bug& bug, std::string text) : bug_(bug), text_(std::move(text)) {}

  [[nodiscard]] run::Outcome run(std::uint64_t seed, const run::Schedule& /*schedule*/) const override {
    run::Outcome outcome{.result = {.scenario = text_, .backend = "toy", .device = "toy", .seed = seed},
                         .fired = {!text_.ends_with('?')}};
    if (!std::ranges::all_of(bug_.needed, [&](char each) { return text_.find(each) != std::string::npos; }))
      return outcome;
    std::ofstream(bug_.counter, std::ios::app) << '.';
    const std::string& kind =
        bug_.kinds[std::min<std::size_t>(file_size(bug_.counter), bug_.kinds.size()) - 1];
    if (kind.empty()) return outcome;
    outcome.result.verdict = Verdict::fail;
    outcome.result.findings = {{kind, "it broke"}};
    return outcome;
  }
  [[nodiscard]] std::size_t size() const override { return text_.size(); }
  [[nodiscard]] std::vector<run::InputPtr> simpler() const override {
    std::vector<run::InputPtr> all;
    run::offer_cuts(std::vector(text_.begin(), text_.end()), [&](const std::vector<char>& fewer) {
      all.push_back(std::make_shared<Letters>(bug_, std::string(fewer.begin(), fewer.end())));
    });
    return all;
  }
  [[nodiscard]] std::string save(const run::Heading& heading) const override {
    return text_ + "#" + heading.description;
  }
  [[nodiscard]] std::string rerun_command(const fs::path& /*file*/,
                                          std::string_view /*kind*/) const override {
    return "toy " + text_;
  }

 private:
  const Bug& bug_;
  std::string text_;
};

class Engine : public testing::Test, public run::Target, public Listener {
 protected:
  Engine() {
    std::string name = fs::temp_directory_path() / "verbstorm-search-XXXXXX";
    plan.folder = ::mkdtemp(name.data());
    bug.counter = plan.folder / "counter";
  }
  ~Engine() override { remove_all(plan.folder); }

  Results search() { return run_campaign(*this, plan, *this); }

  Bug bug;
  Plan plan{.runs = 1, .shrink_runs = 100};
  std::vector<std::vector<std::string>> swept;
  std::vector<RunResult> taken;
  std::vector<RunResult> shown;

 private:
  [[nodiscard]] run::Description describe() const override { return {"letters"}; }
  [[nodiscard]] bool repeats_exactly() const override { return false; }
  [[nodiscard]] run::InputPtr baseline() const override { return load(""); }
  void learn(const run::Outcome& /*baseline*/) override {}
  [[nodiscard]] run::InputPtr generate(std::uint64_t /*number*/, std::uint64_t bits) const override {
    return load("abcdefgh" + std::to_string(bits % 10));
  }
  [[nodiscard]] run::Sweep sweep() const override {
    run::Sweep all;
    for (const std::vector<std::string>& texts : swept) {
      all.items.push_back({texts.front()});
      for (const std::string& text : texts) all.items.back().inputs.push_back(load(text));
    }
    return all;
  }
  [[nodiscard]] run::InputPtr load(std::string_view text) const override {
    return std::make_shared<Letters>(bug, std::string(text.substr(0, text.find('#'))));
  }

  void progress(const std::string& /*line*/) override {}
  void say(const std::string& /*line*/) override {}
  fs::path folder_for(const std::string& name) override { return plan.folder / name; }
  void take(RunResult result, bool routine) override {
    if (result.scenario.empty()) return;  // The baseline.
    if (!routine) shown.push_back(result);
    taken.push_back(std::move(result));
  }
};

TEST(Shards, DivideTheSameRunsBetweenThem) {
  std::multiset<std::uint64_t> numbers;
  for (std::uint64_t index = 0; index < 3; ++index) {
    const Shard shard{index, 3};
    for (std::uint64_t own = 0; own < shard.share_of(10); ++own) numbers.insert(shard.run(own));
  }
  EXPECT_EQ(numbers, (std::multiset<std::uint64_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  for (const char* text : {"2/2", "1", "-1/2", "0/0", "a/b", "1/2/3"})
    EXPECT_THROW(parse_shard(text), BadInput) << text;
}

TEST_F(Engine, ShrinksToWhatMatters) {
  const Discovery found = search().findings.at(0);
  EXPECT_TRUE(found.reproduced);
  EXPECT_EQ(found.size_before, 9U);
  EXPECT_THAT(read_file(found.replay), testing::StartsWith("cg#"));
  EXPECT_EQ(shown.at(0).rerun, "toy cg");
  EXPECT_THAT(report::story(shown.at(0)), HasSubstr("3 of 3"));
}

TEST_F(Engine, AFailureThatComesAgainAsAnotherErrorHasRepeated) {
  bug.kinds = {"crash", "", "hang"};
  EXPECT_TRUE(search().findings.at(0).reproduced);
}

TEST_F(Engine, AFailureThatDidNotRepeatSaysSoEverywhere) {
  bug.kinds = {"crash", ""};
  plan.runs = 5;
  plan.until_one_repeats = true;
  const Results results = search();
  EXPECT_EQ(results.tally.runs, 5U);
  EXPECT_FALSE(load_results(plan.folder / results_file_name).findings.at(0).reproduced);
  for (const std::string& text : {report::story(shown.at(0)), report::to_html(shown), report::to_junit(shown),
                                  read_file(results.findings.at(0).replay)})
    EXPECT_THAT(text, HasSubstr("not repeated"));
  EXPECT_THAT(report::to_json(shown), HasSubstr(R"("reproduced": false)"));
}

TEST_F(Engine, ALuckyCauseGivesWayToItsRepeat) {
  bug.kinds = {"crash", "", "", "", "crash"};
  plan.runs = 9;
  plan.until_one_repeats = true;
  const Results results = search();
  ASSERT_EQ(results.findings.size(), 1U);
  EXPECT_TRUE(results.findings[0].reproduced);
  EXPECT_EQ(results.findings[0].count, 2U);
  EXPECT_EQ(results.stopped_by, Stop::failures);
}

TEST_F(Engine, JobsAndShardsFindTheSame) {
  bug.needed = "7";
  plan.runs = 200;
  const Discovery alone = search().findings.at(0);
  plan.pool.jobs = 3;
  Results whole;
  for (const std::uint64_t index : {0U, 1U}) {
    plan.shard = {index, 2};
    merge(whole, search());
  }
  EXPECT_EQ(whole.tally.runs, 200U);
  EXPECT_EQ(whole.findings.at(0).count, alone.count);
  EXPECT_EQ(whole.findings.at(0).first_run, alone.first_run);
}

TEST_F(Engine, ASweepShowsACauseOnceAndSavesEachFailure) {
  plan = {.method = Method::sweep, .folder = plan.folder};
  swept = {{"a"}, {"cg1"}, {"b?", "cg2"}, {"d?"}};
  const Results results = search();
  EXPECT_EQ(results.tally.runs, 4U);
  EXPECT_EQ(results.tally.skipped, 1U);
  EXPECT_EQ(results.findings.at(0).count, 2U);
  EXPECT_EQ(std::ranges::count(shown, Verdict::fail, &RunResult::verdict), 1);
  EXPECT_EQ(taken.back().same_cause_as, "cg1");
  EXPECT_THAT(read_file(taken.back().replay), testing::StartsWith("cg2#"));
}

TEST_F(Engine, AnInterruptKeepsWhatWasBeingShrunk) {
  plan.runs = 9;
  plan.pool.interrupted = [this] { return exists(bug.counter) && file_size(bug.counter) >= 3; };
  const Results results = search();
  EXPECT_EQ(results.stopped_by, Stop::signal);
  EXPECT_TRUE(results.findings.at(0).reproduced);
  EXPECT_EQ(shown.size(), 1U);
}

TEST_F(Engine, AnInterruptedSweepIsNoPass) {
  plan = {.method = Method::sweep,
          .pool = {.interrupted = [this] { return !taken.empty(); }},
          .folder = plan.folder};
  swept = {{"a"}, {"b"}};
  EXPECT_THAT(why_incomplete(search()), HasSubstr("interrupted"));
}

TEST_F(Engine, AJobThatDiesIsAnError) {
  plan.pool.delegate = [] { return 9; };
  EXPECT_EQ(search().stopped_by, Stop::error);
  EXPECT_THAT(shown.at(0).reason, HasSubstr("status 9"));
}

}  // namespace
}  // namespace verbstorm::fuzz
