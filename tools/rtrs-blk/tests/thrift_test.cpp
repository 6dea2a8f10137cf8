// What a client and a server, both in this process, cost while busy and while idle.
#include <sys/resource.h>

#include <cstdlib>
#include <semaphore>

#include "tools/rtrs-blk/tests/fixture.hpp"

namespace {
std::atomic<std::uint64_t> c_allocations{0};
std::atomic<std::uint64_t> cpp_allocations{0};
}  // namespace

extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) {
  ++c_allocations;
  return __libc_malloc(size);
}
void* calloc(std::size_t count, std::size_t size) {
  ++c_allocations;
  return __libc_calloc(count, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) {
  ++cpp_allocations;
  return __libc_memalign(alignment, size);
}
}

void* operator new(std::size_t size) {
  ++cpp_allocations;
  void* memory = __libc_malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t) noexcept {
  std::free(memory);
}

namespace verbstorm::blk {
namespace {

class Thrift : public GuestTest, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    make_network("rxe", 1);
    local = rtrs::rnbd::Server::open({.listen = {*rtrs::Address::parse("ip:0.0.0.0")},
                                      .queue_depth = 8,
                                      .always_invalidate = GetParam()},
                                     {folder.path()})
                .value();
    rtrs::ClientOptions options = client_options();
    options.heartbeat_interval = 5s;
    client = rtrs::rnbd::Client::open(options, "disk", Access::read_write).value();
  }
  void TearDown() override {
    client.reset();
    local.reset();
    GuestTest::TearDown();
  }

  void do_io(int rounds) {
    const auto done = [this](int error) {
      failures += error != 0;
      completed.release();
    };
    const auto await = [this](const rtrs::Result<>& sent) { sent ? completed.acquire() : void(++failures); };
    for (int round = 0; round < rounds; ++round) {
      const rtrs::Permit permit = client->session().get_permit().value();
      await(client->write(permit, 0, {page}, done));
      await(client->read(permit, 0, {page}, done));
      await(client->flush(permit, done));
    }
  }

  std::unique_ptr<rtrs::rnbd::Server> local;
  std::unique_ptr<rtrs::rnbd::Client> client;
  std::array<std::byte, 4096> page{};
  std::counting_semaphore<> completed{0};
  std::atomic<int> failures{0};
};

TEST_P(Thrift, IoAllocatesNothingAndIdleThreadsSleep) {
  do_io(64);  // Each permit's buffers are made at its first use.
  const std::uint64_t c_before = c_allocations;
  const std::uint64_t cpp_before = cpp_allocations;
  do_io(100);
  const std::uint64_t c_made = c_allocations - c_before;
  const std::uint64_t cpp_made = cpp_allocations - cpp_before;
  EXPECT_EQ(failures, 0);
  EXPECT_GT(cpp_before, 0U);
  // A queue may still grow to a new peak, as when a heartbeat meets a request. An allocation for each request
  // of even one kind would make 100.
  constexpr std::uint64_t strays = 10;
  EXPECT_LE(cpp_made, strays);
  // libibverbs allocates the handle of each region that it registers anew.
  EXPECT_LE(c_made, (GetParam() ? 300 : 0) + strays);

  std::this_thread::sleep_for(200ms);
  rusage before{};
  rusage after{};
  ::getrusage(RUSAGE_SELF, &before);
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(1s);
  ::getrusage(RUSAGE_SELF, &after);
  EXPECT_LT(after.ru_nvcsw - before.ru_nvcsw, 20) << "a thread wakes on a short timer";
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 4) << "a thread spins";
}

INSTANTIATE_TEST_SUITE_P(Rxe, Thrift, ::testing::Bool(), name_mode);

}  // namespace
}  // namespace verbstorm::blk
