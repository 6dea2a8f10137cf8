#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sim/core/result.hpp"
#include "sim/faults/fault.hpp"

namespace verbstorm::exec {

// How long to wait for a program.
struct Patience {
  // Without any progress in rdma-core, before that is a hang.
  Duration quiet = never;
  // The same, for processes that have outlived the program itself, or every process that a fault harmed.
  Duration left_behind = std::chrono::seconds(2);
  Duration peer_gone = never;
  // In all, for a program that keeps busy and never finishes.
  Duration total = never;
  std::uint64_t requests = UINT64_MAX;  // The same on the simulator, where work takes next to no time.
};

// One run of a program under the preload library.
struct Launch {
  std::vector<std::string> command;
  std::string server;  // A shell's command line, which is started first. Empty for none.
  Backend backend = Backend::rxe;
  std::string profile = "rxe";  // The simulator's.
  std::vector<faults::Fault> faults;
  Patience patience;
  bool capture_output = false;
  std::uint32_t visits_per_point = 0;
  bool lenient = false;  // A fault that never fires is no finding.
  // Any process that exits with an error is one, whatever its script makes of that.
  bool check_exits = false;
  bool must_recover = false;    // A fault is no excuse for an exit with an error.
  bool delays_excused = false;  // The search chose the delays, so the program may time out.
  // The search chose the faults, so a program that no fault has told anything may go on waiting.
  bool silence_excused = false;
  std::string aim;  // Selects the processes whose findings can be errors. Empty for all.
  // What the clean run left behind, if leaks are to be compared with that. See verdict/leftovers.hpp.
  std::optional<std::vector<std::string>> usual_leftovers;
  bool is_unit_test = false;  // So it is skipped if it makes no RDMA call.
  bool has_fixture = false;   // The program is linked with libverbstorm-testing.
  std::string address;        // Replaces that of the real devices.
  // On the simulator.
  bool pauses = true;               // If the schedule asks for them.
  bool calm = false;                // Threads run in the plain order, whatever the seed.
  std::optional<Finding> debugged;  // Its process gets gdb.

  [[nodiscard]] bool needs_network() const;  // Some fault is an outage, or a crash in silence.
  [[nodiscard]] bool simulated() const { return backend == Backend::sim; }
};

// What is really executed: the address is filled in, and a server's line goes to a shell if it needs one.
// Throws BadInput.
std::vector<std::string> program_command(const Launch& launch);
std::vector<std::string> server_command(const Launch& launch);

// This process's environment, with what brings the bench into the program. `folder` is the run's.
std::vector<std::string> environment_for(const Launch& launch, const std::filesystem::path& folder);

}  // namespace verbstorm::exec
