#include "tools/rtrs-blk/tests/fixture.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <random>

#include "sim/core/files.hpp"
#include "sim/targets/rtrs/kernel_rnbd/mapping.hpp"

namespace verbstorm::blk {

void GuestTest::make_network(std::string_view backend, int path_count) {
  kernel_rnbd::Mapping::unmap_all();
  paths = path_count;
  network = host::make_network(backend, {.paths = paths, .links = paths});
}

void GuestTest::TearDown() {
  if (server) {
    EXPECT_EQ(server->stop(SIGTERM), 0) << server->output();
    if (HasFailure()) fmt::print("The server's log:\n{}", server->output());
  }
  network.reset();
  const std::vector<std::string> lines = kernel_log.read();
  EXPECT_FALSE(host::KernelLog::find_complaint(lines)) << "the kernel complained";
  if (HasFailure()) fmt::print("The kernel's log:\n{}\n", fmt::join(lines, "\n"));
}

std::string GuestTest::path(int number) const {
  return fmt::format("ip:{}@ip:{}", network->address({number, Side::client}),
                     network->address({number, Side::server}));
}

rtrs::ClientOptions GuestTest::client_options() const {
  static int sessions = 0;
  rtrs::ClientOptions options{.name = fmt::format("test-{}", ++sessions),
                              .policy = rtrs::Policy::round_robin,
                              .io_connections = 2,
                              .heartbeat_interval = 1s,
                              .reconnect_delay = 100ms,
                              .reconnect_backoff = 100ms};
  for (int number = 0; number < paths; ++number)
    options.paths.push_back(*rtrs::PathAddress::parse(path(number)));
  return options;
}

std::unique_ptr<rtrs::rnbd::Client> GuestTest::connect(const std::string& device, Access access) const {
  auto client = rtrs::rnbd::Client::open(client_options(), device, access);
  if (!client) throw std::runtime_error(client.error().message());
  return std::move(*client);
}

void GuestTest::serve(const std::string& arguments, const std::string& environment) {
  const char* listen = arguments.find("--listen") == std::string::npos ? "--listen 0.0.0.0" : "";
  server.emplace(fmt::format("--dir {} --queue-depth 32 {} {}", folder.path(), listen, arguments),
                 environment);
}

std::string GuestTest::gated() const {
  const std::filesystem::path gate = own_program().parent_path() / "librnbd_sync_gate.so";
  return fmt::format("SYNC_GATE={} LD_PRELOAD='{}' ASAN_OPTIONS=verify_asan_link_order=0", folder.path(),
                     gate.string());
}

std::string GuestTest::tool(const std::string& subcommand, const std::string& arguments) const {
  std::string command = fmt::format("exec env -C {} rtrs-blk {}", folder.path(), subcommand);
  for (int number = 0; number < paths; ++number) command += " --path " + path(number);
  return command + " " + arguments;
}

std::string on_or_off(bool always_invalidate) {
  return always_invalidate ? "--always-invalidate on" : "--always-invalidate off";
}

std::string name_mode(const ::testing::TestParamInfo<bool>& mode) {
  return mode.param ? "Invalidating" : "NotInvalidating";
}

std::string noise(std::size_t size) {
  // The period is prime, so data that lands a number of blocks away differs.
  std::string period(65521, '\0');
  std::minstd_rand random(static_cast<unsigned>(size));
  for (char& byte : period) byte = static_cast<char>(random() >> 8);
  std::string data;
  while (data.size() < size) data += period;
  data.resize(size);
  return data;
}

std::future<int> start(rtrs::Client& session, const Submit& submit) {
  const auto result = std::make_shared<std::promise<int>>();
  std::future<int> future = result->get_future();
  const auto sent = session.get_permit().and_then([&](const rtrs::Permit& permit) {
    return submit(permit, [result](int error) { result->set_value(error); });
  });
  if (!sent) result->set_value(sent.error().code);
  return future;
}

int read_into(rtrs::rnbd::Client& client, std::uint64_t offset, std::string& data) {
  const rtrs::ReadSegment segment{std::as_writable_bytes(std::span(data))};
  const Submit read = [&](auto& permit, auto done) {
    return client.read(permit, offset, segment, std::move(done));
  };
  return start(client.session(), read).get();
}

int write_from(rtrs::rnbd::Client& client, std::uint64_t offset, const std::string& data) {
  const rtrs::WriteSegment segment{std::as_bytes(std::span(data))};
  const Submit write = [&](auto& permit, auto done) {
    return client.write(permit, offset, segment, std::move(done));
  };
  return start(client.session(), write).get();
}

std::future<int> start_flush(rtrs::rnbd::Client& client) {
  return start(client.session(), std::bind_front(&rtrs::rnbd::Client::flush, &client));
}

void expect_failover(rtrs::rnbd::Client& client, Network& network) {
  Load load(client);
  load.start();
  ASSERT_TRUE(load.makes_progress());
  network.set_link({0, Side::client}, false);
  EXPECT_TRUE(host::wait_until(patience, [&] { return client.session().paths()[1].failovers > 0; }));
  EXPECT_TRUE(load.makes_progress());
  EXPECT_EQ(load.stop(), 0);
  load.verify_all();
  EXPECT_NE(client.session().paths()[0].state, rtrs::PathState::connected);
  EXPECT_EQ(client.info().opens, 1U);
  network.set_link({0, Side::client}, true);
}

Load::Load(rtrs::rnbd::Client& client) : client_(client) {
  const std::array<std::size_t, 7> sizes{512, 4096, 1536, 16384, 4096, 8192, client.info().max_io_size};
  for (std::uint64_t offset = 0; extents_.size() < 7 * rounds_.size(); offset += extents_.back().size) {
    extents_.push_back({offset, sizes[extents_.size() % sizes.size()]});
  }
}

std::string Load::contents(const Extent& extent, std::uint64_t version) {
  std::string data(extent.size, static_cast<char>(version));
  for (std::size_t sector = 0; version > 0 && sector < data.size(); sector += 512) {
    const std::array<std::uint64_t, 2> stamp{extent.offset + sector, version};
    std::memcpy(&data[sector], stamp.data(), sizeof stamp);
  }
  return data;
}

int Load::verify(const Extent& extent) {
  std::string data(extent.size, '?');
  const int error = read_into(client_, extent.offset, data);
  if (error != 0) return error;
  // A write that failed may have happened all the same, or only in part if the server was killed.
  const std::string acknowledged = contents(extent, extent.acknowledged);
  const std::string attempted = contents(extent, extent.attempted);
  for (std::size_t at = 0; at < data.size(); at += 512) {
    if (data.compare(at, 512, acknowledged, at, 512) == 0 || data.compare(at, 512, attempted, at, 512) == 0)
      continue;
    ADD_FAILURE() << "the sector at " << extent.offset + at << " is not version " << extent.acknowledged;
    break;
  }
  return 0;
}

void Load::work(std::size_t lane) {
  std::minstd_rand random(static_cast<unsigned>(lane + 1));
  const auto own_extent = [&]() -> Extent& {
    return extents_[random() % (extents_.size() / rounds_.size()) * rounds_.size() + lane];
  };
  while (!stopping_) {
    Extent& extent = own_extent();
    int error = write_from(client_, extent.offset, contents(extent, ++extent.attempted));
    if (error == 0) extent.acknowledged = extent.attempted;
    if (error == 0) error = verify(own_extent());
    if (error != 0) {
      fmt::print("lane {} ends with {}\n", lane, std::generic_category().message(error));
      ++errors_;
      return;
    }
    ++rounds_[lane];
  }
}

void Load::start() {
  stopping_ = false;
  errors_ = 0;
  for (std::size_t lane = 0; lane < rounds_.size(); ++lane) threads_.emplace_back(&Load::work, this, lane);
}

bool Load::makes_progress() {
  for (auto& rounds : rounds_) rounds = 0;
  const auto all_moved = [this] {
    return std::ranges::all_of(rounds_, [](int rounds) { return rounds >= 8; });
  };
  return host::wait_until(patience, [&] { return errors_ > 0 || all_moved(); }) && errors_ == 0;
}

int Load::stop() {
  stopping_ = true;
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  return errors_;
}

void Load::verify_all() {
  for (const Extent& extent : extents_) EXPECT_EQ(verify(extent), 0);
}

}  // namespace verbstorm::blk
