#include "sim/guest/relay.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <array>
#include <csignal>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto tick = 250ms;
// For an interrupted command to save its results.
constexpr auto grace = 20s;

// Catches the first SIGINT or SIGTERM while it lives. The same signal again has its usual effect.
class Interrupts {
 public:
  Interrupts() {
    caught = 0;
    struct sigaction action{};
    action.sa_handler = [](int signal) { caught = signal; };
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    for (auto& [signal, before] : before_) {
      ::sigaction(signal, nullptr, &before);
      if (before.sa_handler != SIG_IGN) ::sigaction(signal, &action, nullptr);
    }
  }
  ~Interrupts() {
    for (const auto& [signal, before] : before_) ::sigaction(signal, &before, nullptr);
  }

  // As a shell expects of an interrupted program. QEMU does not outlive this process.
  static void die() {
    std::signal(caught, SIG_DFL);
    std::raise(caught);
  }

  static inline volatile std::sig_atomic_t caught = 0;

 private:
  std::array<std::pair<int, struct sigaction>, 2> before_{{{SIGINT, {}}, {SIGTERM, {}}}};
};

std::vector<std::string> own_environment() {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  return environment;
}

int columns_of(int stream) {
  winsize size{};
  if (::ioctl(stream, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col != 0 ? size.ws_col : 80;
}

bool outputs_are_one_file() {
  struct stat output{};
  struct stat errors{};
  return ::fstat(STDOUT_FILENO, &output) == 0 && ::fstat(STDERR_FILENO, &errors) == 0 &&
         output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

// A job in the background would be stopped for reading its terminal.
bool may_read_input() {
  const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
  return foreground < 0 || foreground == ::getpgrp();
}

class Relay {
 public:
  Relay(const GuestPort& port, const GuestOptions& options)
      : port_(port), options_(options), channel_(port.channel) {}

  Outcome run(const Request& request) {
    channel_.send(MessageKind::run, encode(request));
    while (!outcome_) {
      std::array<pollfd, 2> ready{{{channel_.descriptor(), POLLIN, 0}, {-1, POLLIN, 0}}};
      if (input_wanted_ && may_read_input()) ready[1].fd = STDIN_FILENO;
      // Silence is counted in ticks, so that a time during which this process was stopped is not.
      if (::poll(ready.data(), ready.size(), tick.count()) == 0) silence_ += tick;
      if (ready[1].revents != 0) pass_input();
      if (ready[0].revents != 0) receive();
      if (!outcome_) check_limits();
      if (Interrupts::caught != 0) pass_interrupt();
    }
    return *outcome_;
  }

 private:
  void pass_input() {
    std::array<char, 32768> block;
    const ssize_t size = ::read(STDIN_FILENO, block.data(), block.size());
    if (size < 0 && (errno == EINTR || errno == EAGAIN)) return;
    channel_.send(MessageKind::input, {block.data(), size > 0 ? static_cast<std::size_t>(size) : 0});
    input_wanted_ = false;
  }

  void pass_interrupt() {
    if (!interrupted_) {
      channel_.send(MessageKind::interrupt, std::string(1, static_cast<char>(Interrupts::caught)));
      interrupted_ = Clock::now();
    }
    if (outcome_ ? outcome_->status == 128 + Interrupts::caught : Clock::now() - *interrupted_ > grace) {
      Interrupts::die();
    }
  }

  void receive() {
    if (!channel_.fill()) guest_broke(port_, "the guest stopped before its command had finished");
    silence_ = {};
    while (const auto message = channel_.next()) handle(*message);
  }

  void handle(const Message& message) {
    switch (message.kind) {
      case MessageKind::input_taken:
        input_wanted_ = true;
        break;
      case MessageKind::output:
        if (!write_all(STDOUT_FILENO, message.body)) fail_to("write the command's output");
        break;
      case MessageKind::error_output:
        write_all(STDERR_FILENO, message.body);
        break;
      case MessageKind::finished:
        outcome_ = decode<Outcome>(message.body);
        break;
      case MessageKind::broke:
        guest_broke(port_, "the guest failed: " + message.body);
      default:
        break;
    }
  }

  void check_limits() const {
    if (silence_ >= options_.silence_limit) {
      guest_broke(port_, "the guest hung: no sign of life for " + format_duration(options_.silence_limit));
    }
    if (options_.deadline && Clock::now() - start_ > *options_.deadline) {
      guest_broke(port_,
                  "the command in the guest did not finish within " + format_duration(*options_.deadline));
    }
  }

  GuestPort port_;
  const GuestOptions& options_;
  Channel channel_;
  Clock::time_point start_ = Clock::now();
  Interrupts interrupts_;
  std::optional<Clock::time_point> interrupted_;
  Duration silence_{};
  bool input_wanted_ = true;
  std::optional<Outcome> outcome_;
};

}  // namespace

Request make_request(const std::vector<std::string>& command) {
  Request request{command, own_environment(), std::filesystem::current_path()};
  request.host_paths = {request.folder, own_program()};
  const mode_t mask = ::umask(0);
  ::umask(mask);
  request.umask = mask;
  request.output_columns = columns_of(STDOUT_FILENO);
  request.error_columns = columns_of(STDERR_FILENO);
  request.merged = outputs_are_one_file();
  return request;
}

Outcome relay_command(const GuestPort& port, const std::vector<std::string>& command,
                      const GuestOptions& options) {
  return Relay(port, options).run(make_request(command));
}

}  // namespace verbstorm::host
