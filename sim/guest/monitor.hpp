#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "sim/host/descriptor.hpp"

namespace verbstorm::host {

// QEMU's control socket, as far as saving and restoring a machine needs it. Failures throw RigBroke.
class Monitor {
 public:
  explicit Monitor(Descriptor socket);

  // After either, the machine runs. restore() is for a QEMU that was started to wait for it.
  void save(int file);
  void restore(int file);

 private:
  void migrate(const std::string& command, int file);
  nlohmann::json execute(const std::string& command, const nlohmann::json& arguments, int descriptor = -1);
  nlohmann::json execute(const std::string& command);
  std::string read_line();

  Descriptor socket_;
  std::string received_;
};

}  // namespace verbstorm::host
