#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <memory>
#include <optional>

#include "sim/core/network.hpp"

// What the suite runs on. Beyond this file, nothing knows whether the device is real.
namespace verbstorm::contract {

enum class Device : std::uint8_t { strict, rxe, siw };

// From the command line: "rxe", "siw", "sim-strict", "sim-rxe" or "sim-siw". False for any other.
bool choose_target(std::string_view name);
bool on(Device device);

template <typename T>
T by_device(T strict, T rxe, T siw) {
  return on(Device::strict) ? strict : on(Device::rxe) ? rxe : siw;
}

// How long to wait for what must happen, and how long to watch for what must not.
inline constexpr std::chrono::milliseconds patience{30'000};
std::chrono::milliseconds a_while();

inline constexpr PathEnd client_end{0, Side::client};
inline constexpr PathEnd server_end{0, Side::server};

// Two devices and a link between them. Real ones take seconds to make, so a test that leaves the network
// alone gives no shape, and shares them.
class Bench {
 public:
  explicit Bench(std::optional<NetworkShape> shape);
  ~Bench();
  Network& network();

 private:
  struct Simulator;
  std::unique_ptr<Simulator> simulator_;
  std::shared_ptr<Network> real_;
};

}  // namespace verbstorm::contract
