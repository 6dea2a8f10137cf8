#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

// Runs your own verbs code on verbstorm's simulated devices, with its faults and checks. Link
// libverbstorm-testing ahead of libibverbs and librdmacm.
namespace verbstorm {

// While it lives, every rdma-core call in the process goes to the simulator. There is one at a time. Any
// thread may use it, and bad arguments throw std::runtime_error.
class Simulation {
 public:
  enum class Side : std::uint8_t { client, server };
  enum class Removal : std::uint8_t { soft, hardware };

  struct Options {
    std::string profile = "strict";  // Or "rxe", or "siw".
    int paths = 1;                   // Each is a link, with a device and an address at both ends.
    bool ipv6 = false;
    std::uint64_t seed = 1;  // For latencies and loss.
    // A simulation that lasts longer has hung: the hang is explained, and the process exits with status 1.
    std::chrono::milliseconds time_limit{60'000};
  };

  Simulation();
  explicit Simulation(const Options& options);
  ~Simulation();
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  // Numeric, with no port.
  std::string address(Side side, int path = 0);

  // Arms a fault: "at=rdma_resolve_route,nth=2,fail=ENETUNREACH". It has to fire.
  void inject(const std::string& fault);
  // Labels the calling thread, and what it creates from now on, for faults that name a side or a path.
  void act_as(Side side, int path = 0);

  void set_link(Side side, bool up, int path = 0);
  // Drops this share of the packets that leave the side: 100 is a black hole, and 0 heals it.
  void set_loss(Side side, int percent, int path = 0);
  void remove_device(Side side, Removal how = Removal::soft, int path = 0);
  void add_device(Side side, int path = 0);

  // Findings of this kind are wanted: they are no failure, and the lack of one is.
  void expect_finding(const std::string& kind);

  // Checks what is left, once the code under test has released everything. Returns the story of what went
  // wrong, or an empty string.
  [[nodiscard]] std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A Simulation for each test. The verdict comes after TearDown and the members of your own fixture.
class FabricTest : public ::testing::Test, public Simulation {
 protected:
  using Simulation::Simulation;
  ~FabricTest() override {
    if (IsSkipped()) return;
    const std::string failure = finish();
    if (!failure.empty()) ADD_FAILURE() << failure;
  }
};

}  // namespace verbstorm
