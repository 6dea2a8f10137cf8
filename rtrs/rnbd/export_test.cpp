#include <gtest/gtest.h>
#include <sys/stat.h>

#include <future>

#include "rtrs/rnbd/export_folder.hpp"
#include "rtrs/rnbd/testing/scratch.hpp"

namespace rtrs::rnbd {
namespace {

namespace fs = std::filesystem;
using testing::bytes;
using enum Access;

class RnbdExport : public ::testing::Test {
 protected:
  void SetUp() override {
    scratch.put("disk", std::string(4096, 'a'));
    serve({.on_data_lost = [this](const std::string& name, int) { lost.push_back(name); }});
  }
  void serve(ExportFolder::Options options) {
    folder = ExportFolder::make(scratch.exported(), std::move(options)).value();
  }
  std::shared_ptr<ExportedFile> open(const char* name, Access access = read_write) {
    return folder->open(name, access).value();
  }
  int refusal(const std::string& name, Access access = read_only) {
    const auto file = folder->open(name, access);
    return file ? 0 : file.error();
  }

  testing::Scratch scratch;
  std::vector<std::string> lost;
  std::unique_ptr<ExportFolder> folder;
  std::string sector = std::string(512, 'b');
};

TEST_F(RnbdExport, NamesInsideTheFolderOpen) {
  fs::create_directory(scratch.exported() / "sub");
  scratch.put("sub/two..dots", "");
  fs::create_symlink("../disk", scratch.exported() / "sub/link");
  for (const char* name : {"disk", "/disk", "//./disk", "sub/two..dots", "sub/link"}) {
    EXPECT_EQ(refusal(name), 0) << name;
  }
  EXPECT_EQ(refusal("missing", read_write), ENOENT);
  EXPECT_FALSE(fs::exists(scratch.exported() / "missing"));
}

TEST_F(RnbdExport, NothingOutsideTheFolderOpens) {
  scratch.put("../outside", "private");
  const fs::path outside = scratch.exported().parent_path() / "outside";
  fs::create_symlink("../outside", scratch.exported() / "relative");
  fs::create_symlink(outside, scratch.exported() / "absolute");
  fs::create_directory_symlink("..", scratch.exported() / "up");
  for (const char* name : {"relative", "absolute", "up/outside", "up/export/disk"}) {
    EXPECT_EQ(refusal(name), EACCES) << name;
  }
  for (const char* name : {"../outside", "/../outside", "a/../../outside", "", "/"}) {
    EXPECT_EQ(refusal(name), EINVAL) << name;
  }
  EXPECT_EQ(refusal(outside), ENOENT);
}

TEST_F(RnbdExport, OnlyRegularFilesOpen) {
  ASSERT_EQ(::mkfifo((scratch.exported() / "fifo").c_str(), 0600), 0);
  EXPECT_EQ(refusal("fifo"), ENODEV);
  EXPECT_EQ(refusal("."), EISDIR);
  EXPECT_EQ(ExportFolder::make(scratch.exported() / "disk", {}).error(), ENOTDIR);
}

TEST_F(RnbdExport, WritersAreCountedByFileNotByName) {
  fs::create_hard_link(scratch.exported() / "disk", scratch.exported() / "alias");
  auto first = open("disk");
  EXPECT_EQ(refusal("alias", read_write), EPERM);
  EXPECT_EQ(refusal("alias", read_only), 0);
  auto second = open("alias", migration);
  EXPECT_EQ(refusal("disk", migration), EPERM);
  first->give_up_claim();
  first.reset();
  EXPECT_EQ(refusal("disk", read_write), EPERM);
  second.reset();
  EXPECT_EQ(refusal("disk", read_write), 0);
}

TEST_F(RnbdExport, OpenFilesAreBounded) {
  serve({.max_open_files = 1});
  auto only = open("disk", read_only);
  EXPECT_EQ(refusal("disk"), EMFILE);
  only.reset();
  EXPECT_EQ(refusal("disk"), 0);
}

TEST_F(RnbdExport, ReadOnlyRefusesEveryChange) {
  serve({.read_only = true});
  EXPECT_EQ(refusal("disk", read_write), EROFS);
  EXPECT_EQ(refusal("disk", migration), EROFS);
  const auto file = open("disk", read_only);
  EXPECT_EQ(file->write(0, bytes(sector)), EROFS);
  EXPECT_EQ(file->discard(0, 512), EROFS);
  EXPECT_EQ(file->write_zeroes(0, 512), EROFS);
  EXPECT_EQ(scratch.get("disk"), std::string(4096, 'a'));
}

TEST_F(RnbdExport, RangesOutsideTheFileAreRefused) {
  const auto file = open("disk");
  for (const std::uint64_t offset : {std::uint64_t{4096}, std::uint64_t{1}, ~std::uint64_t{511}}) {
    EXPECT_EQ(file->read(offset, bytes(sector)), EINVAL);
    EXPECT_FALSE(file->read_cached(offset, bytes(sector)));
    EXPECT_EQ(file->write(offset, bytes(sector)), EINVAL);
    EXPECT_EQ(file->discard(offset, 512), EINVAL);
    EXPECT_EQ(file->write_zeroes(offset, 512), EINVAL);
  }
  EXPECT_EQ(file->write(0, bytes(sector).first(511)), EINVAL);
  EXPECT_EQ(scratch.get("disk"), std::string(4096, 'a'));
}

TEST_F(RnbdExport, ChangesTouchOnlyTheirRange) {
  const auto file = open("disk");
  EXPECT_EQ(file->write(512, bytes(sector)), 0);
  EXPECT_EQ(file->write_zeroes(1024, 1024), 0);
  EXPECT_EQ(file->discard(3584, 512), 0);
  const std::string contents = scratch.get("disk");
  EXPECT_EQ(contents.size(), 4096U);
  EXPECT_EQ(contents.substr(0, 3584),
            std::string(512, 'a') + sector + std::string(1024, '\0') + std::string(1536, 'a'));
}

TEST_F(RnbdExport, APartialLastSectorIsNotHidden) {
  scratch.put("odd", std::string(600, 'o'));
  const auto file = open("odd");
  EXPECT_EQ(file->capacity(), 1024U);
  EXPECT_EQ(file->read(512, bytes(sector)), 0);
  EXPECT_EQ(sector, std::string(88, 'o') + std::string(424, '\0'));
}

TEST_F(RnbdExport, AFileTruncatedFromOutsideFailsReads) {
  const auto file = open("disk");
  fs::resize_file(scratch.exported() / "disk", 100);
  EXPECT_EQ(file->read(0, bytes(sector)), EIO);
  EXPECT_FALSE(file->read_cached(0, bytes(sector)));
}

TEST_F(RnbdExport, FlushesShareASyncOnlyIfItBeganAfterThem) {
  const auto file = open("disk");
  scratch.hold_syncs();
  auto running = std::async(std::launch::async, [&] { return file->flush(file->ticket()); });
  EXPECT_TRUE(scratch.a_sync_is_held());
  const std::array late{file->ticket(), file->ticket()};
  scratch.release_syncs();
  EXPECT_EQ(running.get(), 0);
  for (const auto ticket : late) {
    EXPECT_EQ(file->flush(ticket), 0);
    EXPECT_EQ(scratch.syncs(), 2U);
  }
}

TEST_F(RnbdExport, AFailedSyncFailsEveryLaterFlushEvenAfterAReopen) {
  auto file = open("disk");
  scratch.fail_next_sync();
  EXPECT_EQ(file->flush(file->ticket()), EIO);
  EXPECT_EQ(file->flush(file->ticket()), EIO);
  file.reset();
  file = open("disk");
  EXPECT_EQ(file->flush(file->ticket()), EIO);
  EXPECT_EQ(lost, std::vector<std::string>{"disk"});

  fs::remove(scratch.exported() / "disk");
  file.reset();
  scratch.put("disk", "a new file");
  file = open("disk");
  EXPECT_EQ(file->flush(file->ticket()), 0);
}

TEST_F(RnbdExport, ClosingSyncsOnlyWhatIsUnflushedAndRemembersAFailure) {
  auto file = open("disk");
  EXPECT_EQ(file->write(0, bytes(sector)), 0);
  EXPECT_EQ(file->flush(file->ticket()), 0);
  file.reset();
  EXPECT_EQ(scratch.syncs(), 1U);

  scratch.fail_next_sync();
  EXPECT_EQ(open("disk")->write(0, bytes(sector)), 0);
  file = open("disk");
  EXPECT_EQ(file->flush(file->ticket()), EIO);
}

}  // namespace
}  // namespace rtrs::rnbd
