#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tools/rtrs-blk/rig/programs.hpp"

namespace verbstorm::blk {
namespace {

using ::testing::HasSubstr;

TEST(RtrsBlkUsage, EveryCommandHasHelpWithAnExample) {
  for (const std::string command : {"", "serve", "read", "write", "bench"}) {
    EXPECT_THAT(must_run("rtrs-blk " + command + " --help"), HasSubstr("Example:")) << command;
  }
}

TEST(RtrsBlkUsage, BadInputIsRefusedBeforeAnythingConnects) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "subcommand"},
      {"serve", "--dir is required"},
      {"serve --dir .", "--listen 0.0.0.0"},
      {"serve --dir . --listen 127.0.0.1 --max-memory 100k", "--max-memory is 100"},
      {"serve --dir /dev/null", "not a folder"},
      {"serve --dir . --port 70000", "--port"},
      {"serve --dir . --always-invalidate maybe", "--always-invalidate"},
      {"serve --dir . --chunk-size 12k", "power of two"},
      {"serve --dir . --queue-depth 4096", "at most 256MiB"},
      {"serve --dir . --listen localhost", "not a numeric address"},
      {"read disk", "--path is required"},
      {"read --path 127.0.0.1:1234 disk", "--port"},
      {"write --path 127.0.0.1 disk /no/such/file", "cannot open /no/such/file"},
      {"write --path 127.0.0.1 disk /", "is a folder"},
      {"bench --path 127.0.0.1 --time 5 disk", "--time"},
  };
  for (const auto& [arguments, text] : cases) {
    const Ended ended = run("rtrs-blk " + arguments);
    EXPECT_EQ(ended.status, 2) << arguments;
    EXPECT_THAT(ended.output, HasSubstr(text)) << arguments;
  }
}

TEST(RtrsBlkUsage, ItUsesTheRealLibrariesAndNothingOfTheBench) {
  const std::string libraries = must_run("ldd \"$(command -v rtrs-blk)\"");
  EXPECT_THAT(libraries, HasSubstr("libibverbs.so"));
  EXPECT_THAT(libraries, HasSubstr("librdmacm.so"));
  EXPECT_EQ(run("nm --defined-only \"$(command -v rtrs-blk)\" | grep -E ' (ibv|rdma)_'").output, "");
}

}  // namespace
}  // namespace verbstorm::blk
