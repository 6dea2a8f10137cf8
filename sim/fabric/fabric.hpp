#pragma once

#include <cstddef>
#include <memory>

#include "sim/core/environment.hpp"
#include "sim/core/network.hpp"
#include "sim/core/ops.hpp"
#include "sim/fabric/profile.hpp"

// The simulated devices. They do what rxe or siw does, which sim/contract checks, or under the strict profile
// the worst that the standard allows. Whatever the program does, each object goes back to its pool once, each
// count of users is exact, and nothing depends on an address or on real time.
namespace verbstorm {
namespace fabric {
struct World;
}

// Simulated libibverbs and librdmacm, and the devices and links beneath them. rdma-core's functions carry no
// argument that could name a fabric, so a process has one at a time. It takes the environment's lock itself,
// and the environment must outlive it. Destroying it frees whatever the program left.
class Fabric {
 public:
  // Throws BadInput for a shape that cannot be built.
  Fabric(Environment& environment, const Profile& profile, NetworkShape shape);
  ~Fabric();
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  [[nodiscard]] static const Provider& provider();
  Network& network();
  // For whoever stands in for the kernel, beneath the real libraries.
  fabric::World& world() { return *world_; }

  // How many objects exist, for showing that a long run stays flat. What librdmacm caches is not counted.
  [[nodiscard]] std::size_t live_objects() const;

 private:
  std::unique_ptr<fabric::World> world_;
  std::unique_ptr<Network> network_;
};

}  // namespace verbstorm
