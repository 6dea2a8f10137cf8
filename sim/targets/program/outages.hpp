#pragma once

#include <functional>
#include <map>

#include "sim/core/network.hpp"
#include "sim/process/simulation.hpp"
#include "sim/targets/program/processes.hpp"

// A process whose fault is an outage asks the launcher for it, and stands still until it has begun. The
// launcher ends it too, whatever has become of the process by then.
namespace verbstorm::exec {

// On the process's own cable.
void begin_outages(const Launch& launch, const RunFolder& folder, process::Simulation& simulation);

// On a link between two fresh real devices. A process that has listened is at its server's end.
class RealOutages {
 public:
  // Throws CannotRun outside the guest.
  explicit RealOutages(Backend backend);

  [[nodiscard]] std::string address() const;
  [[nodiscard]] bool is_among(const std::string& devices) const;
  // Makes the changes that are due.
  void serve(const Launch& launch, const RunFolder& folder);

 private:
  std::unique_ptr<Network> network_;
  std::multimap<Time, std::function<void()>> changes_;
};

}  // namespace verbstorm::exec
