// Our client against rtrs-blk serve.
#include <fmt/format.h>

#include <csignal>

#include "rtrs/rnbd/wire.hpp"
#include "sim/core/files.hpp"
#include "sim/targets/rtrs/kernel_rnbd/server.hpp"
#include "tools/rtrs-blk/tests/fixture.hpp"

namespace verbstorm::blk {
namespace {

namespace fs = std::filesystem;
namespace wire = rtrs::rnbd::wire;

struct Pairing {
  const char* backend;
  bool always_invalidate;
};

class OwnPair : public GuestTest, public ::testing::WithParamInterface<Pairing> {};

TEST_P(OwnPair, EveryAcknowledgedWriteSurvivesSigkill) {
  make_network(GetParam().backend, 2);
  serve(on_or_off(GetParam().always_invalidate));
  const auto client = connect();
  Load load(*client);
  load.start();
  ASSERT_TRUE(load.makes_progress());
  EXPECT_EQ(server->stop(SIGKILL), 128 + SIGKILL);
  EXPECT_FALSE(load.makes_progress());
  EXPECT_GT(load.stop(), 0);

  serve(on_or_off(GetParam().always_invalidate));
  ASSERT_TRUE(host::wait_until(patience, [&] { return client->info().opens > 1; }));
  load.verify_all();
  load.start();
  EXPECT_TRUE(load.makes_progress());
  EXPECT_EQ(load.stop(), 0);
  EXPECT_TRUE(client->close());
}

INSTANTIATE_TEST_SUITE_P(Devices, OwnPair,
                         ::testing::Values(Pairing{"rxe", true}, Pairing{"rxe", false}, Pairing{"siw", true},
                                           Pairing{"siw", false}),
                         [](const auto& pairing) {
                           return fmt::format("{}_{}", pairing.param.backend,
                                              pairing.param.always_invalidate ? "on" : "off");
                         });

class Durability : public GuestTest {
 protected:
  void serve_gated(const std::string& arguments = "") {
    make_network("rxe", 1);
    serve(arguments, gated());
  }
  std::future<int> start_fua(rtrs::rnbd::Client& client) {
    return start(client.session(), [&](auto& permit, auto done) {
      return client.write_durably(permit, 0, {std::as_bytes(std::span(page))}, std::move(done));
    });
  }
  bool a_sync_is_held() {
    return host::wait_until(patience, [this] { return fs::remove(folder / "held"); });
  }

  std::string page = noise(4096);
};

TEST_F(Durability, FlushAndFuaWaitForFdatasyncWhileAllElseGoesOn) {
  serve_gated();
  const auto client = connect();
  for (const bool fua : {false, true}) {
    write_file(folder / "hold", "");
    std::future<int> held = fua ? start_fua(*client) : start_flush(*client);
    EXPECT_TRUE(a_sync_is_held());
    EXPECT_EQ(write_from(*client, 8192, page), 0);
    // Once, for longer than the client puts up with silence.
    EXPECT_EQ(held.wait_for(fua ? 500ms : 8000ms), std::future_status::timeout);
    fs::remove(folder / "hold");
    EXPECT_EQ(held.get(), 0);
  }
  EXPECT_EQ(client->session().paths()[0].last_error.code, 0);
  EXPECT_EQ(read_file(disk).substr(0, 4096), page);
}

TEST_F(Durability, AFailedFdatasyncFailsThatRequestAndEveryLaterOne) {
  serve_gated();
  for (const bool fua : {false, true}) {
    const std::string name = fua ? "fua" : "flush";
    folder.make_file(name, 8192);
    auto client = connect(name);
    write_file(folder / "fail", "");
    EXPECT_EQ((fua ? start_fua(*client) : start_flush(*client)).get(), EIO);
    EXPECT_EQ(start_fua(*client).get(), EIO);
    client.reset();
    EXPECT_EQ(start_flush(*connect(name)).get(), EIO);
  }
  EXPECT_EQ(start_flush(*connect()).get(), 0);
  const Ended written = run(tool("write", "flush fua"));
  EXPECT_EQ(written.status, 3);
  EXPECT_THAT(written.output, HasSubstr("the flush failed"));
  EXPECT_EQ(server->stop(SIGTERM), 3);
  EXPECT_THAT(server->output(), HasSubstr("\"fua\" has lost data"));
  server.reset();
}

// Files in memory are served on the path's own thread, and these on others.
TEST_F(Durability, AFileOnExt4TakesLoadFailoverAndRanges) {
  make_network("rxe", 2);
  const kernel_rnbd::RamDisk ram_disk(disk_size);
  must_run(
      fmt::format("cd {} && mkfs.ext4 -q /dev/ram0 && mkdir ext4 && mount /dev/ram0 ext4", folder.path()));
  const std::shared_ptr<void> unmount(nullptr, [this](void*) { run("umount -l " + folder / "ext4"); });
  const std::string file = folder.make_file("ext4/disk", 8 << 20);
  serve("--always-invalidate off");
  const auto client = connect("ext4/disk");
  expect_failover(*client, *network);

  const Submit zero = [&](auto& permit, auto done) {
    return client->write_zeroes(permit, 512, 4 << 20, std::move(done));
  };
  EXPECT_EQ(start_fua(*client).get(), 0);
  EXPECT_EQ(start(client->session(), zero).get(), 0);
  EXPECT_TRUE(read_file(file) == page.substr(0, 512) + std::string((8 << 20) - 512, '\0'));
  EXPECT_TRUE(client->close());
}

// What our own client would never send.
class BadRequests : public GuestTest {
 protected:
  void SetUp() override {
    make_network("rxe", 1);
    serve();
    session = rtrs::Client::open(client_options()).value();
  }
  void TearDown() override {
    session.reset();
    EXPECT_EQ(read_file(disk).find_first_not_of('\0'), std::string::npos);
    GuestTest::TearDown();
  }

  int send(rtrs::Direction direction, std::span<const std::byte> header, std::size_t size) {
    data.assign(size, std::byte{'x'});
    const rtrs::ReadSegment into{data};
    const rtrs::WriteSegment from{data};
    const std::size_t count = size > 0 ? 1 : 0;
    const Submit submit = [&](auto& permit, const auto& done) {
      return direction == reading ? session->read(permit, header, {&into, count}, done)
                                  : session->write(permit, header, {&from, count}, done);
    };
    return start(*session, submit).get();
  }
  int try_open(const std::string& name, Access access) {
    return send(reading, wire::encode(wire::Open{access, name}), wire::open_reply_size);
  }
  std::uint32_t open(Access access) {
    EXPECT_EQ(try_open("disk", access), 0);
    return wire::decode_open_reply(data).value().device;
  }
  int io(rtrs::Direction direction, const wire::Io& message, std::size_t size) {
    return send(direction, wire::encode(message), size);
  }

  static constexpr auto reading = rtrs::Direction::read;
  static constexpr auto writing = rtrs::Direction::write;
  std::unique_ptr<rtrs::Client> session;
  std::vector<std::byte> data;
};

TEST_F(BadRequests, GetAnErrorAndChangeNothing) {
  using enum wire::Operation;
  const std::uint32_t id = open(Access::read_write);
  EXPECT_EQ(send(reading, {}, 512), EINVAL);
  EXPECT_EQ(send(reading, wire::encode(wire::SessionInfo{}), 35), EINVAL);
  EXPECT_EQ(send(reading, wire::encode(wire::Open{Access::read_write, "disk"}), 55), EINVAL);
  EXPECT_EQ(io(writing, {.device = id + 1, .operation = write, .length = 512}, 512), ENOTCONN);
  EXPECT_EQ(io(writing, {.device = id, .operation = write, .length = 1024}, 512), EINVAL);
  EXPECT_EQ(io(reading, {.device = id, .operation = write, .length = 512}, 512), EINVAL);
  EXPECT_EQ(io(writing, {id, disk_size / 512, write, false, false, 512}, 512), EINVAL);
  EXPECT_EQ(io(writing, {id, std::uint64_t{1} << 55, write, false, false, 512}, 512), EINVAL);
  EXPECT_EQ(io(writing, {.device = id, .operation = flush, .length = 512}, 512), EINVAL);
  EXPECT_EQ(io(writing, {.device = id, .operation = secure_erase, .length = 512}, 0), EOPNOTSUPP);
  EXPECT_EQ(io(writing, {.device = id, .operation = static_cast<wire::Operation>(9)}, 0), EINVAL);
  EXPECT_EQ(io(reading, {.device = id, .operation = read, .length = 512}, 512), 0);
  EXPECT_EQ(try_open("disk", Access::read_only), EBUSY);
  EXPECT_EQ(open(Access::read_write), id);
  EXPECT_EQ(send(writing, wire::encode(wire::Close{id}), 0), 0);
  EXPECT_EQ(io(reading, {.device = id, .operation = read, .length = 512}, 512), ENOTCONN);

  EXPECT_EQ(io(writing, {.device = open(Access::read_only), .operation = write, .length = 512}, 512), EROFS);
  std::string name = "disk";
  for (int held = 1; held < 64; ++held) EXPECT_EQ(try_open(name = "/" + name, Access::read_only), 0);
  EXPECT_EQ(try_open("./disk", Access::read_only), EMFILE);
}

}  // namespace
}  // namespace verbstorm::blk
