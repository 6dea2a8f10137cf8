#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sim/host/process.hpp"

// Running rtrs-blk and its peers, for the tests and the benchmarks.
namespace verbstorm::blk {

// A shell command in the background. The programs of this build are on its PATH.
class Process {
 public:
  explicit Process(const std::string& command);

  [[nodiscard]] pid_t pid() const { return child_.pid(); }
  [[nodiscard]] std::string output() const;  // Both streams, so far.
  // False if it ended first, or a minute passed.
  [[nodiscard]] bool wait_for_output(const std::string& text) const;
  [[nodiscard]] bool running() const;
  int wait() { return child_.wait(); }
  // To signal a program and not its shell, start it with "exec".
  int stop(int signal);

 private:
  host::Descriptor output_;
  host::Child child_;
};

struct Ended {
  int status = 0;
  std::string output;
};
Ended run(const std::string& command);
// Throws RigBroke, with the output, unless it succeeds.
std::string must_run(const std::string& command);

// rtrs-blk serve, listening by the time that it has been made.
class Serve : public Process {
 public:
  explicit Serve(const std::string& arguments, const std::string& environment = "");
};

// A fresh folder in /tmp, which in the guest is memory.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& parent = "/tmp");
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  // Of zeros. Returns its path.
  std::string make_file(const std::string& name, std::uint64_t size) const;

 private:
  std::string path_;
};

}  // namespace verbstorm::blk
