#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/failure.hpp"
#include "sim/core/types.hpp"

// The throwaway QEMU guest that holds real rxe and siw devices. It has no network card, writes only to the
// folders that are named, and ends with the process that started it.
namespace verbstorm::host {

struct GuestOptions {
  // Made if missing. Every other file of the host is read-only in the guest.
  std::vector<std::filesystem::path> writable;
  // A kernel of the user's own; empty for Debian's.
  std::filesystem::path kernel;
  // For the command, not counting the boot.
  std::optional<Duration> deadline;
  // A guest that gives no sign of life for this long has hung.
  Duration silence_limit = std::chrono::seconds(60);
  // The kernel poisons and checks its heap, stops at an oops, and has a debug port for a journal.
  bool tests_kernel = false;
};

struct GuestPanicked : RigBroke {
  GuestPanicked(const std::string& message, std::string written)
      : RigBroke(message), journal(std::move(written)) {}
  std::string journal;  // What had been written to the debug port.
};

bool inside_guest();

// Boots a guest and runs `command` there, in the current folder and on this process's standard streams.
// Returns its exit status, or 128 plus the signal that killed it. Throws CannotRun where no guest can be
// had, and RigBroke, with the console log, if the guest panics, hangs or outlives the deadline. SIGINT and
// SIGTERM go on to the command, which has 20 s to end.
int run_in_guest(const std::vector<std::string>& command, const GuestOptions& options = {});

}  // namespace verbstorm::host
