#pragma once

#include <sys/types.h>

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "sim/core/file_journal.hpp"
#include "sim/targets/program/launch.hpp"
#include "sim/targets/program/shared/board.hpp"

namespace verbstorm::exec {

// Throws BadInput for a program or a server that is missing, or that the preload library cannot enter.
void require_interceptable(const Launch& launch);
// The same for a file that has been found, and is called `program`.
void require_interceptable(const std::filesystem::path& path, const std::string& program);

// Whether the program itself is linked with libverbstorm-testing. Throws BadInput if it is missing.
bool links_fixture(const std::string& program);

// The folder that one run shares with its processes.
class RunFolder {
 public:
  explicit RunFolder(const Launch& launch);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] Board& board() const { return *board_; }
  [[nodiscard]] std::span<ProcessRecord> slots() const {
    return std::span(board_->slots).first(board_->count);
  }
  [[nodiscard]] JournalContents journal_of(const ProcessRecord& slot) const;
  [[nodiscard]] std::filesystem::path output_file() const { return path_ / "output"; }

 private:
  std::filesystem::path path_;
  Board* board_ = nullptr;
};

// The program and all its descendants, with the preload library in them. They live under a keeper process
// that adopts the orphans, so that none outlives this object, or this process.
class ProcessTree {
 public:
  // Starts the server if there is one, and otherwise the program.
  ProcessTree(const Launch& launch, const RunFolder& folder);
  ~ProcessTree();
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;

  void start_client() const;
  // Waits up to `limit` for the last of them to end.
  bool await_end(Duration limit);
  [[nodiscard]] std::vector<pid_t> members() const;

 private:
  pid_t keeper_ = -1;
  int ended_ = -1;  // Reads as closed once the keeper has gone.
};

bool is_running(pid_t process);
// Whether the process has an RDMA device open without the preload library.
bool escapes_interception(pid_t process);

}  // namespace verbstorm::exec
