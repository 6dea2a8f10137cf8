#pragma once

#include <stdexcept>
#include <string>

namespace verbstorm {

enum class ExitStatus : int { passed = 0, finding = 1, bad_input = 2, rig_broke = 3, cannot_run = 77 };

// Why the bench cannot go on. main() prints the message and exits with the status.
class Failure : public std::runtime_error {
 public:
  Failure(ExitStatus status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

struct BadInput : Failure {
  explicit BadInput(const std::string& message) : Failure(ExitStatus::bad_input, message) {}
};
struct RigBroke : Failure {
  explicit RigBroke(const std::string& message) : Failure(ExitStatus::rig_broke, message) {}
};
struct CannotRun : Failure {
  explicit CannotRun(const std::string& message) : Failure(ExitStatus::cannot_run, message) {}
};

}  // namespace verbstorm
