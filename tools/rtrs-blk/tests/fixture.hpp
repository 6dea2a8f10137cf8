#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <rtrs/rnbd.hpp>
#include <thread>

#include "sim/host/kernel_log.hpp"
#include "sim/host/wait.hpp"
#include "sim/net/network.hpp"
#include "tools/rtrs-blk/rig/programs.hpp"

namespace verbstorm::blk {

using namespace std::chrono_literals;
using rtrs::rnbd::Access;
using ::testing::HasSubstr;

inline constexpr Duration patience = 120s;
inline constexpr std::uint64_t disk_size = 24 << 20;

// Fresh devices and a folder with "disk" in it. A complaint in the kernel's log fails the test.
class GuestTest : public ::testing::Test {
 protected:
  void make_network(std::string_view backend, int paths);
  void TearDown() override;

  [[nodiscard]] std::string path(int number) const;
  [[nodiscard]] rtrs::ClientOptions client_options() const;
  [[nodiscard]] std::unique_ptr<rtrs::rnbd::Client> connect(const std::string& device = "disk",
                                                            Access access = Access::read_write) const;

  // Exports the folder. The server must later stop cleanly, which under a sanitizer means with no report.
  void serve(const std::string& arguments = "", const std::string& environment = "");
  // The environment in which files in the folder steer a program's disk: see rtrs/rnbd/testing/sync_gate.cpp.
  [[nodiscard]] std::string gated() const;
  // In the folder, over every path.
  [[nodiscard]] std::string tool(const std::string& subcommand, const std::string& arguments) const;

  host::KernelLog kernel_log;
  TemporaryFolder folder;
  std::string disk = folder.make_file("disk", disk_size);
  int paths = 0;
  std::unique_ptr<Network> network;
  std::optional<Serve> server;
};

std::string on_or_off(bool always_invalidate);  // As arguments to serve().
std::string name_mode(const ::testing::TestParamInfo<bool>& mode);
std::string noise(std::size_t size);

// One request on a permit of its own. The result is an errno, whether it was refused or it failed.
using Submit = std::function<rtrs::Result<>(const rtrs::Permit&, rtrs::Completion)>;
std::future<int> start(rtrs::Client& session, const Submit& submit);
int read_into(rtrs::rnbd::Client& client, std::uint64_t offset, std::string& data);
int write_from(rtrs::rnbd::Client& client, std::uint64_t offset, const std::string& data);
std::future<int> start_flush(rtrs::rnbd::Client& client);

// Cuts the first of two paths under load.
void expect_failover(rtrs::rnbd::Client& client, Network& network);

// Threads that write and read extents of many sizes, and check each read against the acknowledged writes. A
// thread ends at its first error.
class Load {
 public:
  explicit Load(rtrs::rnbd::Client& client);
  ~Load() { stop(); }

  void start();
  [[nodiscard]] bool makes_progress();
  // Returns how many requests have failed since the start.
  int stop();
  void verify_all();

 private:
  struct Extent {
    std::uint64_t offset = 0;
    std::size_t size = 0;
    std::uint64_t acknowledged = 0;  // Versions. 0 is zeros.
    std::uint64_t attempted = 0;
  };
  static std::string contents(const Extent& extent, std::uint64_t version);
  int verify(const Extent& extent);
  void work(std::size_t lane);

  rtrs::rnbd::Client& client_;
  std::vector<Extent> extents_;
  std::atomic<bool> stopping_{false};
  std::atomic<int> errors_{0};
  std::array<std::atomic<int>, 6> rounds_{};
  std::vector<std::thread> threads_;
};

}  // namespace verbstorm::blk
