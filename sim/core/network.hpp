#pragma once

#include <string>

#include "sim/core/types.hpp"

namespace verbstorm {

// Path n joins a client address to a server address, both its own. It runs over link n % links, which has
// one device at each end.
struct NetworkShape {
  int paths = 1;
  int links = 1;
  bool ipv6 = false;
  bool one_host = false;  // Only the client's ends have devices, so every connection is a loopback.
};

struct PathEnd {
  int path = 0;
  Side side = Side::client;
};

// The devices and links under a scenario: the fabric's, or real ones changed over netlink. Any task may
// call it, without the environment's lock. Asking for the state that already holds does nothing. A change
// that cannot be made throws RigBroke, and one that the backend lacks throws CannotRun.
class Network {
 public:
  virtual ~Network() = default;

  virtual std::string address(PathEnd end) = 0;  // Numeric, with no prefix and no port.
  virtual std::string device(PathEnd end) = 0;

  virtual void set_link(PathEnd end, bool up) = 0;
  // The route from this end to the other.
  virtual void set_route(PathEnd end, bool present) = 0;
  // Drops this share of the packets that leave this end: 100 is a black hole, and 0 heals it.
  virtual void set_loss(PathEnd end, int percent) = 0;

  // A soft device stays usable, and its deletion pending, until the program lets go of it. Hardware is
  // gone at once: DEVICE_FATAL, then EIO.
  enum class Removal : std::uint8_t { soft, hardware };
  // Returns once DEVICE_REMOVAL is on its way to every id on the device.
  virtual void remove_device(PathEnd end, Removal how) = 0;
  // First sees a pending deletion through.
  virtual void add_device(PathEnd end) = 0;
};

}  // namespace verbstorm
