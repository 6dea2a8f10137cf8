#pragma once

#include "sim/core/network.hpp"

namespace verbstorm::fabric {

struct Port;
struct World;

void set_link(World& world, Port& port, bool up);

class SimulatedNetwork final : public Network {
 public:
  explicit SimulatedNetwork(World& world) : world_(world) {}

  std::string address(PathEnd end) override;
  std::string device(PathEnd end) override;
  void set_link(PathEnd end, bool up) override;
  void set_route(PathEnd end, bool present) override;
  void set_loss(PathEnd end, int percent) override;
  void remove_device(PathEnd end, Removal how) override;
  void add_device(PathEnd end) override;

 private:
  World& world_;
};

}  // namespace verbstorm::fabric
