#pragma once

namespace verbstorm {

// While it lives, rdma_getaddrinfo is a plain getaddrinfo. The real one first looks for devices, and would
// cache the simulated ones beyond their end.
class SimulatedAddrinfo {
 public:
  SimulatedAddrinfo();
  ~SimulatedAddrinfo();
  SimulatedAddrinfo(const SimulatedAddrinfo&) = delete;
  SimulatedAddrinfo& operator=(const SimulatedAddrinfo&) = delete;
};

}  // namespace verbstorm
