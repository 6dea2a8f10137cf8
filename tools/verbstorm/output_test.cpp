#include "tools/verbstorm/output.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "sim/core/files.hpp"

namespace verbstorm::tools {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

RunResult run_that(Verdict verdict, const std::string& name = "demo") {
  RunResult result{.scenario = name, .backend = "sim", .verdict = verdict};
  if (verdict == Verdict::fail) result.findings.push_back({.kind = "leak", .message = "pd#1 was left"});
  return result;
}

class OutputTest : public testing::Test {
 protected:
  OutputTest() {
    fs::create_directories(scratch_);
    fs::current_path(scratch_);
  }
  ~OutputTest() override {
    fs::current_path(home_);
    fs::remove_all(scratch_);
  }

  static void parse(Output& output, std::vector<std::string> words) {
    words.insert(words.begin(), "test");
    std::vector<char*> argv;
    argv.reserve(words.size());
    for (std::string& word : words) argv.push_back(word.data());
    const auto define = [&](cli::Command& command) {
      cli::Command run = command.subcommand("run", "");
      output.add_options(run);
      run.action([] { return 0; });
    };
    ASSERT_EQ(cli::run({"test", "1", "", define}, static_cast<int>(argv.size()), argv.data()), 0);
  }

 private:
  const fs::path home_ = fs::current_path();
  const fs::path scratch_ = fs::temp_directory_path() / fmt::format("verbstorm output {}", ::getpid());
};

TEST(ExitStatusTest, AFindingOutranksTheRest) {
  const auto status = [](std::initializer_list<Verdict> verdicts) {
    std::vector<RunResult> results;
    for (const Verdict verdict : verdicts) results.push_back(run_that(verdict));
    return static_cast<int>(exit_status(results));
  };
  EXPECT_EQ(status({Verdict::pass, Verdict::skip}), 0);
  EXPECT_EQ(status({Verdict::error, Verdict::fail, Verdict::pass}), 1);
  EXPECT_EQ(status({Verdict::error, Verdict::pass}), 3);
  EXPECT_EQ(status({Verdict::skip}), 77);
}

TEST_F(OutputTest, APassLeavesNothing) {
  {
    Output output;
    output.prepare();
    EXPECT_TRUE(fs::is_directory(output.folders_for_guest().at(0)));
    output.add(run_that(Verdict::pass));
    EXPECT_EQ(output.finish(), 0);
  }
  EXPECT_TRUE(fs::is_empty("."));
}

TEST_F(OutputTest, EachFailureGetsAFolderInsideTheOutput) {
  Output output;
  parse(output, {"run", "--json", "a b/r.json", "--junit", "r.xml"});
  for (const char* name : {"demo", "demo", "demo-2", "../../up"}) output.add(run_that(Verdict::fail, name));
  EXPECT_EQ(output.finish(), 1);
  for (const char* folder : {"out/demo", "out/demo-2", "out/demo-2-2", "out/up"}) {
    EXPECT_THAT(read_file(fs::path(folder) / "story.txt"), HasSubstr("pd#1 was left"));
    EXPECT_THAT(read_file(fs::path(folder) / "trace.json"), HasSubstr("traceEvents"));
  }
  for (const char* file : {"out/report.html", "a b/r.json", "r.xml"}) {
    EXPECT_THAT(read_file(file), HasSubstr("pd#1 was left"));
  }
}

TEST_F(OutputTest, AnUnwritablePlaceIsRefusedFirst) {
  write_file("file", "");
  for (const auto& [option, place] : {std::pair{"--out", "file/x"}, {"--json", "file/x"}, {"--junit", "."}}) {
    Output output;
    parse(output, {"run", option, place});
    EXPECT_THROW(output.prepare(), BadInput) << option;
  }
}

TEST_F(OutputTest, AFullDiskIsSaidPlainlyAndKeepsWhatWasSaved) {
  Output output;
  parse(output, {"run", "--json", "/dev/full"});
  output.add(run_that(Verdict::fail));
  EXPECT_THAT([&] { output.finish(); }, testing::ThrowsMessage<RigBroke>(HasSubstr("No space left")));
  EXPECT_THAT(read_file("out/demo/story.txt"), HasSubstr("pd#1 was left"));
}

TEST_F(OutputTest, ShardsWriteApart) {
  Output output;
  parse(output, {"run", "--json", "r.json"});
  output.relocate("shard-2", "-2");
  EXPECT_EQ(output.folder_for("demo"), "out/shard-2/demo");
  EXPECT_EQ(output.finish(), 0);
  EXPECT_TRUE(fs::exists("r-2.json"));
}

}  // namespace
}  // namespace verbstorm::tools
