// rtrs-blk serve with default options, where memory is short, and the library where devices come and go.
#include <fmt/format.h>

#include <csignal>

#include "sim/core/files.hpp"
#include "tools/rtrs-blk/tests/fixture.hpp"

namespace verbstorm::blk {
namespace {

using ::testing::Not;

class Limits : public GuestTest {
 protected:
  // As a user has it: a limit in KiB, and no privilege to pass it.
  static std::string locking_at_most(int limit, const std::string& command) {
    return fmt::format("ulimit -l {}; exec setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock {}", limit,
                       command);
  }
  std::string serve_command(const std::string& arguments = "") {
    return fmt::format("rtrs-blk serve --dir {} --listen 0.0.0.0 {}", folder.path(), arguments);
  }
  // Opens sessions until one is refused for memory, which the others must survive.
  std::size_t fill_server() {
    const auto first = connect();
    std::vector<std::unique_ptr<rtrs::Client>> others;
    for (int tries = 0; tries < 50; ++tries) {
      auto next = rtrs::Client::open(client_options());
      if (!next) {
        EXPECT_EQ(next.error().code, ENOMEM) << next.error().message();
        break;
      }
      others.push_back(std::move(*next));
    }
    const Ended refused = run(tool("read", "disk /dev/null"));
    EXPECT_EQ(refused.status, 3);
    EXPECT_THAT(refused.output, HasSubstr("has no room for another client"));
    EXPECT_EQ(write_from(*first, 0, noise(4096)), 0);
    EXPECT_EQ(first->info().opens, 1U);
    return 1 + others.size();
  }
};

TEST_F(Limits, TheUsualLockLimitIsEnoughForServerAndClient) {
  make_network("rxe", 1);
  Process limited(locking_at_most(8192, serve_command()));
  ASSERT_TRUE(limited.wait_for_output("serving ")) << limited.output();
  EXPECT_THAT(limited.output(), HasSubstr("\"ulimit -l\" is 8192; using queue depth 8"));
  EXPECT_EQ(fill_server(), 3U);
  EXPECT_TRUE(limited.wait_for_output("refused a client at"));

  write_file(folder / "in", noise(9 << 20));
  const std::string write = fmt::format("rtrs-blk write --path {} disk {}", path(0), folder / "in");
  EXPECT_TRUE(host::wait_until(patience, [&] { return run(locking_at_most(8192, write)).status == 0; }));
  EXPECT_TRUE(read_file(disk).starts_with(read_file(folder / "in")));
  EXPECT_THAT(limited.output(), Not(HasSubstr("ibv_reg_mr")));
  EXPECT_EQ(limited.stop(SIGTERM), 0);
}

TEST_F(Limits, WhatCannotBeLockedIsRefusedAtTheStart) {
  make_network("rxe", 1);
  serve("--port 1235");
  const std::pair<std::string, int> cases[] = {
      {locking_at_most(8192, serve_command("--queue-depth 512")), 2},
      {locking_at_most(64, serve_command()), 2},
      {locking_at_most(1024, fmt::format("rtrs-blk read --port 1235 --path {} disk /dev/null", path(0))), 3}};
  for (const auto& [command, status] : cases) {
    const Ended ended = run(command);
    EXPECT_EQ(ended.status, status) << command;
    EXPECT_THAT(ended.output, HasSubstr("\"ulimit -l\""));
    EXPECT_THAT(ended.output, Not(HasSubstr("serving")));
  }
  // The limit does not bind a privileged server.
  const Serve privileged("--listen 0.0.0.0 --dir " + folder.path(), "ulimit -l 8192;");
  EXPECT_THAT(privileged.output(), Not(HasSubstr("ulimit")));
}

TEST_F(Limits, ClientsCannotGetTheServerKilledInItsCgroup) {
  make_network("rxe", 1);
  must_run(
      "set -e; cd /sys/fs/cgroup; test -e cgroup.procs || mount -t cgroup2 none .; cd /sys/fs/cgroup\n"
      "echo +memory > cgroup.subtree_control; mkdir -p small; echo 600M > small/memory.max");
  server.emplace("--listen 0.0.0.0 --always-invalidate off --dir " + folder.path(),
                 "echo $$ > /sys/fs/cgroup/small/cgroup.procs;");
  EXPECT_EQ(fill_server(), 2U);
}

TEST_F(Limits, MaxMemoryIsAnOption) {
  make_network("siw", 1);
  serve("--max-memory 8MiB");
  EXPECT_EQ(fill_server(), 2U);
}

// This program leaves the allocator alone, and its threads are the first to see the device each time.
TEST_F(Limits, APathOutlivesItsDeviceAgainAndAgain) {
  make_network("rxe", 1);
  serve();
  const auto client = connect();
  for (int round = 0; round < 4; ++round) {
    network->remove_device({0, Side::client}, Network::Removal::soft);
    ASSERT_TRUE(host::wait_until(
        patience, [&] { return client->session().paths()[0].state == rtrs::PathState::closed; }));
    network->add_device({0, Side::client});
    ASSERT_TRUE(host::wait_until(patience, [&] { return client->session().reconnect_path(0).has_value(); }));
    ASSERT_TRUE(client->wait_until_open(patience));
    EXPECT_EQ(write_from(*client, 0, noise(4096)), 0);
  }
}

}  // namespace
}  // namespace verbstorm::blk
