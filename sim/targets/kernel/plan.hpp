#pragma once

#include <array>
#include <string>
#include <vector>

#include "sim/core/types.hpp"

// What the host asks of the runner in the guest.
namespace verbstorm::kernel {

// A target's file: some modules, and the shell commands that drive them.
struct Definition {
  std::string name;
  std::string description;
  std::vector<std::string> modules;  // Each a name, and then its parameters.
  Backend backend = Backend::rxe;
  int paths = 1;
  std::vector<std::string> states;
  bool heals_itself = false;
  // Once for each guest; around each run; and the five that a run is made of.
  std::string setup;
  std::string start;
  std::string stop;
  std::string connect;
  std::string io;
  std::string reconnect;
  std::string disconnect;
  std::string is_up;

  void serialize(auto& archive) {
    archive(name, modules, backend, paths, states, heals_itself, setup, start, stop, connect, io, reconnect,
            disconnect, is_up);
  }
  [[nodiscard]] std::vector<std::string> module_names() const;
};

// A case chooses among these. A fault may also name `start`, in which the modules are loaded and started.
inline constexpr std::array<std::string_view, 4> step_names{"connect", "io", "reconnect", "disconnect"};

struct Plan {
  Definition target;
  std::string tree;
  int time_scale = 10;
  std::vector<std::string> steps;
  std::vector<std::string> faults;

  void serialize(auto& archive) { archive(target, tree, time_scale, steps, faults); }
};

}  // namespace verbstorm::kernel
