#include "rtrs/server/machine.hpp"

#include <unistd.h>

#include <rtrs/server.hpp>

#include "rtrs/rnbd/testing/scratch.hpp"

namespace rtrs::server {
namespace {

class MachineMemory : public ::testing::Test {
 protected:
  void put(const std::filesystem::path& name, const std::string& contents) {
    std::filesystem::create_directories(scratch_.exported() / name.parent_path());
    scratch_.put(name, contents);
  }
  std::size_t usable() { return usable_memory(9000, scratch_.exported()); }

 private:
  rnbd::testing::Scratch scratch_;
};

TEST_F(MachineMemory, IsTheLowestLimitOfTheCgroupAndThoseAboveIt) {
  EXPECT_EQ(usable(), 9000U);
  put("proc/self/cgroup", "0::/system.slice/a:b.service\n");
  put("sys/fs/cgroup/system.slice/a:b.service/memory.max", "max\n");
  put("sys/fs/cgroup/user.slice/memory.max", "10\n");
  EXPECT_EQ(usable(), 9000U);
  put("sys/fs/cgroup/memory.max", "8000\n");
  EXPECT_EQ(usable(), 8000U);
  put("sys/fs/cgroup/system.slice/memory.max", "7000\n");
  EXPECT_EQ(usable(), 7000U);
  put("sys/fs/cgroup/system.slice/a:b.service/memory.high", "6000\n");
  EXPECT_EQ(usable(), 6000U);
}

TEST_F(MachineMemory, HeedsVersion1Cgroups) {
  put("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/1234\n0::/\n");
  put("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "10\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(usable(), 9000U);
  put("sys/fs/cgroup/memory/docker/1234/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(usable(), 5000U);
}

TEST_F(MachineMemory, ChunksGetAQuarterAtMost) {
  EXPECT_GT(ServerOptions().max_memory, 0U);
  EXPECT_LE(ServerOptions().max_memory, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4);
}

}  // namespace
}  // namespace rtrs::server
