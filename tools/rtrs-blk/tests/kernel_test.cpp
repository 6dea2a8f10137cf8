// The kernel's rnbd-client against our server, and our client against its rnbd-server.
#include <fmt/format.h>

#include <csignal>

#include "sim/core/files.hpp"
#include "sim/host/system.hpp"
#include "sim/targets/rtrs/kernel_rnbd/mapping.hpp"
#include "sim/targets/rtrs/kernel_rnbd/server.hpp"
#include "sim/targets/rtrs/kernel_rnbd/sysfs.hpp"
#include "tools/rtrs-blk/tests/fixture.hpp"

namespace verbstorm::blk {
namespace {

using kernel_rnbd::Mapping;
using kernel_rnbd::RamDisk;

class KernelClient : public GuestTest, public ::testing::WithParamInterface<bool> {
 protected:
  tl::expected<std::unique_ptr<Mapping>, int> map(const std::string& device,
                                                  const std::string& access = "rw") {
    static int sessions = 0;
    Mapping::Options options{
        .session = fmt::format("test-{}", ++sessions), .device = device, .access = access};
    for (int number = 0; number < paths; ++number) options.paths.push_back(path(number));
    return Mapping::map(options);
  }

  static std::string fio(const Mapping& mapping, const std::string& arguments) {
    return fmt::format(
        "fio --name=verify --filename={} --direct=1 --ioengine=libaio --iodepth=16 --rw=randwrite --thread "
        "--verify=crc32c --verify_fatal=1 --verify_state_save=0 {}",
        mapping.device(), arguments);
  }

  std::filesystem::path path_folder(const Mapping& mapping, int number) {
    return kernel_rnbd::find_path(mapping.session_folder(), network->address({number, Side::server})).value();
  }
  std::uint64_t writes(const Mapping& mapping, int number) {
    return kernel_rnbd::read_numbers(path_folder(mapping, number) / "stats/rdma", 6)[2];
  }
  std::uint64_t failovers(const Mapping& mapping, int number) {
    return kernel_rnbd::read_numbers(path_folder(mapping, number) / "stats/rdma", 6)[5];
  }
};

TEST_P(KernelClient, FioVerifiesAndExt4SurvivesFsck) {
  make_network("rxe", 1);
  serve(on_or_off(GetParam()));
  auto mapping = map("disk").value();
  const std::string device = mapping->device();
  must_run(fio(*mapping,
               "--size=4m --bssplit=512/30:4k/30:20k/20:256k/20 "
               "--fsync=16"));
  must_run(fmt::format("cmp -n 4194304 {} {}", device, disk));
  EXPECT_NE(read_file(disk).find_first_not_of('\0'), std::string::npos);

  must_run(fmt::format("blkdiscard -f -z -l 1MiB {0} && blkdiscard -f -o 1MiB {0}", device));
  EXPECT_EQ(read_file(disk).find_first_not_of('\0'), std::string::npos);

  write_file(folder / "payload", noise(1'500'001));
  must_run(fmt::format(
      "set -e; cd {1}; mkfs.ext4 -q {0}; mkdir mounted; mount {0} mounted\n"
      "cp payload mounted/a && cp payload mounted/b && sync mounted/b && rm mounted/a || failed=1\n"
      "umount mounted; test -z \"$failed\"; e2fsck -fn {0}",
      device, folder.path()));
  mapping.reset();
  must_run(fmt::format("cd {} && e2fsck -fn disk && debugfs -R 'cat b' disk | cmp - payload", folder.path()));
}

TEST_P(KernelClient, LosesNoIoWhenOneOfTwoPathsIsCut) {
  make_network("rxe", 2);
  serve(on_or_off(GetParam()) + (GetParam() ? "" : " --heartbeat 1s"));
  const auto mapping = map("disk").value();
  ASSERT_EQ(kernel_rnbd::write_attribute(mapping->session_folder() / "mpath_policy", "round-robin"), 0);
  Process load(fio(*mapping, "--size=6m --bs=4k --rate_iops=,500"));
  ASSERT_TRUE(host::wait_until(patience, [&] { return writes(*mapping, 0) > 50; })) << load.output();
  // The kernel takes 35 s to notice silence. A cut in one direction lets our server notice, and tell it.
  if (GetParam()) {
    network->set_link({0, Side::client}, false);
  } else {
    network->set_loss({0, Side::client}, 100);
  }
  EXPECT_EQ(load.wait(), 0) << load.output();
  EXPECT_GT(failovers(*mapping, 1), 0U);
  EXPECT_EQ(host::read_setting(path_folder(*mapping, 0) / "state"), "disconnected");
  network->set_link({0, Side::client}, true);
  network->set_loss({0, Side::client}, 0);
}

TEST_P(KernelClient, IsRefusedWhatIsNotExportedAndReopensAfterARestart) {
  make_network("rxe", 1);
  serve(on_or_off(GetParam()));
  std::filesystem::create_symlink("/etc/passwd", folder / "link");
  EXPECT_EQ(map("missing").error(), ENOENT);
  EXPECT_EQ(map("link", "ro").error(), EACCES);
  const auto mapping = map("/disk").value();
  EXPECT_EQ(map("disk").error(), EPERM);

  write_file(folder / "payload", noise(65536));
  must_run(fmt::format("dd if={} of={} bs=4k oflag=direct", folder / "payload", mapping->device()));
  server->stop(SIGKILL);
  ASSERT_TRUE(host::wait_until(patience, [&] { return !mapping->is_open(); }));
  serve(on_or_off(GetParam()));
  ASSERT_EQ(kernel_rnbd::reconnect_path(path_folder(*mapping, 0)), 0);
  ASSERT_TRUE(host::wait_until(patience, [&] { return mapping->is_open(); }));
  must_run(
      fmt::format("dd if={} bs=64k count=1 iflag=direct | cmp - {}", mapping->device(), folder / "payload"));
}

// The server does not hear that the old path has gone.
TEST_P(KernelClient, AnAbortedWriteDoesNotUndoOneOnTheNextPath) {
  make_network("rxe", 2);
  serve(on_or_off(GetParam()), gated());
  const auto mapping = Mapping::map({.session = "stale", .paths = {path(0)}, .device = "disk"}).value();
  const auto write = [&](const std::string& letter) {
    write_file(folder / letter, std::string(4096, letter[0]));
    return fmt::format("dd if={} of={} bs=4k oflag=direct", folder / letter, mapping->device());
  };
  // A flush keeps the lowest permit from the older write, since a request with the same one would wait for
  // it.
  write_file(folder / "hold", "");
  Process flush("sync " + mapping->device());
  ASSERT_TRUE(host::wait_until(patience, [&] { return std::filesystem::exists(folder / "held"); }));
  write_file(folder / "stall", "");
  Process older(write("A"));
  ASSERT_TRUE(host::wait_until(patience, [&] { return std::filesystem::exists(folder / "stalled"); }));
  std::filesystem::remove(folder / "hold");
  EXPECT_EQ(flush.wait(), 0);

  network->set_loss({0, Side::client}, 100);
  Process removal(fmt::format("echo 1 > '{}'", (path_folder(*mapping, 0) / "remove_path").string()));
  EXPECT_NE(older.wait(), 0);
  EXPECT_EQ(kernel_rnbd::write_attribute(mapping->session_folder() / "add_path", path(1)), 0);
  Process newer(fmt::format("until {}; do sleep 0.1; done", write("B")));
  host::wait_until(2s, [&] { return !newer.running(); });
  std::filesystem::remove(folder / "stalled");
  EXPECT_EQ(newer.wait(), 0);
  network->set_loss({0, Side::client}, 0);
  removal.wait();
  EXPECT_EQ(server->stop(SIGTERM), 0);
  server.reset();
  EXPECT_EQ(read_file(disk).front(), 'B');
}

INSTANTIATE_TEST_SUITE_P(Rxe, KernelClient, ::testing::Bool(), name_mode);

class KernelServer : public GuestTest, public ::testing::WithParamInterface<bool> {
 protected:
  void start_server(int path_count) {
    make_network("rxe", path_count);
    ram_disk.emplace(disk_size);
    kernel.emplace(kernel_rnbd::Server::Options{.queue_depth = 32, .always_invalidate = GetParam()});
  }
  void TearDown() override {
    kernel.reset();
    ram_disk.reset();
    GuestTest::TearDown();
  }

  std::optional<RamDisk> ram_disk;
  std::optional<kernel_rnbd::Server> kernel;
};

TEST_P(KernelServer, ServesVerifiedIoAndEveryOperation) {
  start_server(1);
  EXPECT_EQ(rtrs::rnbd::Client::open(client_options(), "missing", Access::read_only).error().code, ENOENT);
  const auto client = connect(RamDisk::name);
  EXPECT_EQ(client->info().size, disk_size);
  Load load(*client);
  load.start();
  EXPECT_TRUE(load.makes_progress());
  EXPECT_EQ(load.stop(), 0);
  load.verify_all();

  std::string page = noise(4096);
  const rtrs::WriteSegment segment{std::as_bytes(std::span(page))};
  const Submit fua = [&](auto& permit, auto done) {
    return client->write_durably(permit, 0, segment, std::move(done));
  };
  const Submit discard = [&](auto& permit, auto done) {
    return client->discard(permit, 0, 4096, std::move(done));
  };
  EXPECT_EQ(start(client->session(), fua).get(), 0);
  EXPECT_EQ(start_flush(*client).get(), 0);
  EXPECT_EQ(start(client->session(), discard).get(), 0);
  EXPECT_EQ(read_into(*client, 0, page), 0);
  EXPECT_EQ(page, std::string(4096, '\0'));
  EXPECT_TRUE(client->close());

  write_file(folder / "payload", noise(1'000'003));
  must_run(tool("write", "--offset 777 ram0 payload"));
  must_run(tool("read", "--offset 777 --length 1000003 ram0 copy"));
  must_run(
      fmt::format("cd {} && cmp payload copy && cmp -i 0:777 -n 1000003 payload /dev/ram0", folder.path()));
}

TEST_P(KernelServer, LosesNoIoWhenOneOfTwoPathsIsCut) {
  start_server(2);
  expect_failover(*connect(RamDisk::name), *network);
}

INSTANTIATE_TEST_SUITE_P(Rxe, KernelServer, ::testing::Bool(), name_mode);

}  // namespace
}  // namespace verbstorm::blk
