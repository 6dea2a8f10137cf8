#include "sim/contract/bench.hpp"

#include <iostream>

#include "sim/core/thread_environment.hpp"
#include "sim/fabric/fabric.hpp"
#include "sim/interpose/pipeline.hpp"
#include "sim/net/network.hpp"

namespace verbstorm::contract {
namespace {

std::string_view device_name;
bool simulated = false;
std::shared_ptr<Network> shared_network;

}  // namespace

bool choose_target(std::string_view name) {
  constexpr std::string_view prefix = "sim-";
  simulated = name.starts_with(prefix);
  device_name = simulated ? name.substr(prefix.size()) : name;
  return device_name == "rxe" || device_name == "siw" || (simulated && device_name == "strict");
}

bool on(Device device) {
  return device_name == (device == Device::strict ? "strict" : device == Device::rxe ? "rxe" : "siw");
}

std::chrono::milliseconds a_while() {
  return std::chrono::milliseconds(simulated ? 30 : 300);
}

// The suite breaks rules on purpose, so the journal's findings are not looked at.
struct Bench::Simulator {
  explicit Simulator(NetworkShape shape) : fabric(environment, profile_named(device_name), shape) {}

  ThreadEnvironment environment;
  MemoryJournal journal;
  Recorder recorder{environment, journal, false};
  Fabric fabric;
  interpose::Pipeline pipeline{environment, recorder, Fabric::provider()};
};

Bench::Bench(std::optional<NetworkShape> shape) {
  if (simulated) {
    simulator_ = std::make_unique<Simulator>(shape.value_or(NetworkShape{}));
  } else if (shape) {
    real_ = host::make_network(device_name, *shape);
  } else {
    if (!shared_network) shared_network = host::make_network(device_name, {});
    real_ = shared_network;
  }
}

Bench::~Bench() {
  if (simulated && !testing::Test::HasFailure()) {
    EXPECT_EQ(simulator_->fabric.live_objects(), 0U);
  }
}

Network& Bench::network() {
  return simulated ? simulator_->fabric.network() : *real_;
}

}  // namespace verbstorm::contract

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc != 2 || !verbstorm::contract::choose_target(argv[1])) {
    std::cerr << "usage: contract_test rxe|siw|sim-strict|sim-rxe|sim-siw [--gtest_...]\n";
    return 2;
  }
  const int status = RUN_ALL_TESTS();
  verbstorm::contract::shared_network.reset();
  return status;
}
