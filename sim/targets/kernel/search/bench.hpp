#pragma once

#include <chrono>
#include <memory>

#include "sim/guest/channel.hpp"
#include "sim/guest/machine.hpp"
#include "sim/targets/kernel/journal.hpp"
#include "sim/targets/kernel/plan.hpp"

namespace verbstorm::kernel {

// The host's side of a run. It keeps one guest for as long as the runs in it are clean, and starts the next
// from the saved boot. Every plan that it is given has the same target and tree.
class Bench {
 public:
  // `kernel` is the user's own, or empty.
  Bench(std::filesystem::path kernel, Sources sources)
      : kernel_(std::move(kernel)), sources_(std::move(sources)) {}

  // A panic or a lock-up is a finding. Throws CannotRun and RigBroke.
  Story run(const Plan& plan);

 private:
  enum class Ending : std::uint8_t { told, guest_stopped, guest_silent };

  void start_guest();
  Ending follow(std::string& journal);
  void take_messages();
  Story try_once(const Plan& plan);

  std::filesystem::path kernel_;
  Sources sources_;
  std::unique_ptr<host::Machine> machine_;
  std::optional<host::Channel> channel_;
  off_t journal_read_ = 0;
  std::string runner_said_;
  bool runner_ended_ = false;
};

}  // namespace verbstorm::kernel
