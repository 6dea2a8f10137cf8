// The client commands, as a user runs them.
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <csignal>

#include "sim/core/files.hpp"
#include "sim/host/system.hpp"
#include "tools/rtrs-blk/tests/fixture.hpp"

namespace verbstorm::blk {
namespace {

class Tool : public GuestTest {
 protected:
  void expect_refusal(const std::string& command, int status, const std::string& text) {
    const Ended ended = run(command);
    EXPECT_EQ(ended.status, status) << ended.output;
    EXPECT_THAT(ended.output, HasSubstr(text));
  }

  // The writer reads from this, so the test decides how far it has got. Its window is 16 MiB.
  host::Descriptor make_pipe() {
    ::mkfifo((folder / "pipe").c_str(), 0600);
    return host::Descriptor(::open((folder / "pipe").c_str(), O_RDWR | O_CLOEXEC));
  }
};

TEST_F(Tool, CopiesUnalignedRangesAndTouchesNothingElse) {
  make_network("siw", 2);
  std::string expected = noise(disk_size);
  write_file(disk, expected);
  serve("--always-invalidate off");
  for (const auto& [offset, size] : {std::pair<std::size_t, std::size_t>{700, 5}, {511, (16 << 20) + 77}}) {
    const std::string data = noise(size);
    write_file(folder / "in", data);
    EXPECT_EQ(must_run(tool("write", fmt::format("--offset {} disk in", offset))), "");
    expected.replace(offset, size, data);
    EXPECT_TRUE(read_file(disk) == expected);
  }
  EXPECT_EQ(must_run(tool("read", "--offset 13 --length 1000 disk")), expected.substr(13, 1000));
  must_run(tool("read", "--offset 100 disk in"));
  EXPECT_TRUE(read_file(folder / "in") == expected.substr(100));
  EXPECT_THAT(must_run(tool("bench", "--time 200ms disk")), HasSubstr("random reads at depth 16"));
}

TEST_F(Tool, RefusalsSayWhyAndLoseNothing) {
  make_network("rxe", 1);
  expect_refusal(tool("read", "disk out"), 3, "cannot reach the server");
  serve("--listen " + network->address({0, Side::server}));
  write_file(folder / "out", "kept");
  folder.make_file("small", 1024);
  expect_refusal(tool("read", "missing out"), 2, "cannot open missing: No such file");
  expect_refusal(tool("read", "--length 1025 small out"), 2, "pass the end of small");
  expect_refusal(tool("write", "--offset 1021 small out"), 2, "pass the end of small");
  EXPECT_EQ(read_file(folder / "out"), "kept");
  EXPECT_EQ(read_file(folder / "small"), std::string(1024, '\0'));
  expect_refusal("echo hello | " + tool("write", "--offset 1021 small"), 2, "only its first 3 bytes");
  expect_refusal(tool("read", "small /dev/full"), 3, "No space left");
  write_file(folder / "erofs", "");
  expect_refusal(gated() + " " + tool("read", "small out"), 3, "cannot write out: Read-only file system");
  expect_refusal("rtrs-blk read disk --path " + network->address({0, Side::client}), 3, "cannot reach");
}

TEST_F(Tool, AWriteOutlastsARestartAndStopsCleanlyOnSigterm) {
  make_network("siw", 1);
  serve();
  const host::Descriptor pipe = make_pipe();
  Process writer(tool("write", "disk pipe"));
  const std::string data = noise(1'000'000);
  ASSERT_TRUE(host::write_all(pipe.get(), data));
  server->stop(SIGKILL);
  const std::string rest = noise((16 << 20) - data.size() + 1000);
  ASSERT_TRUE(host::write_all(pipe.get(), rest));
  ASSERT_TRUE(writer.wait_for_output("lost the server")) << writer.output();
  serve();
  ASSERT_TRUE(writer.wait_for_output("resumed")) << writer.output();
  ASSERT_TRUE(host::wait_until(patience, [&] {
    pollfd unread{pipe.get(), POLLIN};
    return ::poll(&unread, 1, 0) == 0;
  }));
  EXPECT_EQ(writer.stop(SIGTERM), 128 + SIGTERM);
  EXPECT_THAT(writer.output(), HasSubstr("stopped after 16778216 bytes, which are written and flushed"));
  EXPECT_TRUE(read_file(disk).starts_with(data + rest));
}

TEST_F(Tool, ProgressAppearsOnATerminal) {
  make_network("siw", 1);
  serve();
  const std::string slow = "(head -c 100000 /dev/zero; sleep 1) | " + tool("write", "disk");
  EXPECT_THAT(must_run(fmt::format("script -qec '{}' /dev/null", slow)), HasSubstr("MiB/s"));
  EXPECT_EQ(must_run(slow), "");
}

}  // namespace
}  // namespace verbstorm::blk
