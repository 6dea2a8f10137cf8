#pragma once

#include "sim/core/file_journal.hpp"
#include "sim/core/ops.hpp"

// The verbs objects of a process, as its journal tells of them. The launcher needs no help from the process
// to know what it has, so this holds for one that hangs or was killed too.
namespace verbstorm::exec {

struct MadeObject {
  ObjectRef object;
  bool programs_own = false;
  std::uint64_t address = 0;
  int descriptor = -1;  // Of a channel, or of a context's asynchronous events.
  ObjectRef channel;    // Of a CQ.
  Op op{};
  TaskId task = 0;
  Time made{};
  std::vector<Frame> frames;  // Modules and offsets only. See Board::keeps_origins.
  Time destroyed = never;

  [[nodiscard]] bool alive() const { return destroyed == never; }
};

std::string to_fact(const MadeObject& object);
MadeObject from_fact(const std::string& bytes);
// Oldest first, with those that have been destroyed.
std::vector<MadeObject> inventory_of(const JournalContents& journal);

}  // namespace verbstorm::exec
