#include "sim/core/files.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "sim/core/failure.hpp"

namespace verbstorm {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  Files() { fs::create_directories(folder); }
  ~Files() override { fs::remove_all(folder); }
  const fs::path folder = fs::temp_directory_path() / fmt::format("verbstorm files {}", ::getpid());
};

TEST_F(Files, WritingMakesFoldersAndKeepsLinks) {
  write_file(folder / "a/b/file", "one");
  fs::create_symlink(folder / "a/b/file", folder / "link");
  write_file(folder / "link", std::string_view("t\0o", 3));
  EXPECT_EQ(read_file(folder / "a/b/file"), std::string("t\0o", 3));
}

TEST_F(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  write_file(folder / "file", "old");
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit tight{8, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_THROW(write_file(folder / "file", std::string(100, 'x')), RigBroke);
  ::setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(read_file(folder / "file"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, RefusalsNameThePlaceAndTheCause) {
  write_file(folder / "file", "");
  EXPECT_THAT([&] { read_file(folder / "absent"); },
              testing::ThrowsMessage<BadInput>(testing::HasSubstr("absent: No such file")));
  EXPECT_THROW(read_file(folder), BadInput);
  EXPECT_THROW(write_file(folder / "file/below", ""), BadInput);
  EXPECT_THROW(write_file(folder, ""), BadInput);
  EXPECT_THROW(require_writable(folder / "file/below"), BadInput);
}

TEST_F(Files, CheckingAFolderLeavesNothing) {
  require_writable(folder / "not/yet");
  EXPECT_TRUE(fs::is_empty(folder));
}

}  // namespace
}  // namespace verbstorm
