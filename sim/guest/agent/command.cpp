#include "sim/guest/agent/command.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "sim/core/failure.hpp"
#include "sim/guest/agent/boot.hpp"
#include "sim/guest/agent/mounts.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto heartbeat_period = 500ms;
// A process that SIGKILL has not ended by then is stuck in the kernel.
constexpr auto straggler_limit = 10s;

struct Stream {
  Descriptor ours;
  Descriptor theirs;
};

Stream make_input() {
  int ends[2];
  checked(::pipe2(ends, O_CLOEXEC), "make a pipe");
  ::fcntl(ends[1], F_SETFL, O_NONBLOCK);
  return {Descriptor(ends[1]), Descriptor(ends[0])};
}

// A terminal if the host's stream is one, so that colour and progress appear as they would there.
Stream make_output(std::int64_t columns) {
  int ends[2];
  termios raw{};
  ::cfmakeraw(&raw);
  const winsize size{24, static_cast<unsigned short>(columns), 0, 0};
  if (columns == 0 || ::openpty(&ends[0], &ends[1], nullptr, &raw, &size) != 0) {
    checked(::pipe(ends), "make a pipe");
  }
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void set_environment(const Request& request) {
  ::clearenv();
  for (const std::string& setting : request.environment) ::putenv(const_cast<char*>(setting.c_str()));
  ::setenv("VERBSTORM_RXE_ADDR", rxe_address, 1);
  ::setenv("VERBSTORM_SIW_ADDR", siw_address, 1);
  ::setenv("MODPROBE_OPTIONS", (std::string("-C /dev/null -d ") + modprobe_root).c_str(), 1);
  // The command is root here, whoever the user is.
  std::string path = std::getenv("PATH") ? std::getenv("PATH") : "/usr/bin:/bin";
  if ((":" + path + ":").find(":/usr/sbin:") == std::string::npos) path += ":/usr/sbin:/sbin";
  ::setenv("PATH", path.c_str(), 1);
  const char* scratch = std::getenv("TMPDIR");
  if (scratch != nullptr && ::access(scratch, W_OK) != 0) ::setenv("TMPDIR", "/tmp", 1);
}

[[noreturn]] void become_command(const Attachment& attachment, const Request& request) {
  ::setsid();
  ::setpriority(PRIO_PROCESS, 0, 0);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  try {
    enter_command_root(attachment, request);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "verbstorm: in the guest: %s\n", error.what());
    ::_exit(static_cast<int>(ExitStatus::rig_broke));
  }
  set_environment(request);
  ::umask(static_cast<mode_t>(request.umask));
  ::execvp(request.command[0].c_str(), c_strings(request.command).data());
  const int error = errno;
  std::fprintf(stderr, "verbstorm: cannot run %s: %s\n", request.command[0].c_str(), std::strerror(error));
  ::_exit(error == ENOENT ? 127 : 126);
}

// The bits of /proc/sys/kernel/tainted for a bad page, an oops, a warning and a soft lockup.
bool kernel_complained() {
  constexpr unsigned long complaints = 1U << 5 | 1U << 7 | 1U << 9 | 1U << 14;
  return (std::stoul("0" + read_setting("/proc/sys/kernel/tainted")) & complaints) != 0;
}

class Command {
 public:
  Command(Channel& channel, const Attachment& attachment, const Request& request)
      : channel_(channel),
        input_(make_input()),
        output_(make_output(request.output_columns)),
        errors_(request.merged != 0 ? Stream{} : make_output(request.error_columns)) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    children_ = Descriptor(checked(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch children"));
    pid_ = checked(::fork(), "start the command");
    if (pid_ == 0) {
      ::dup2(input_.theirs.get(), STDIN_FILENO);
      ::dup2(output_.theirs.get(), STDOUT_FILENO);
      ::dup2((errors_.theirs ? errors_ : output_).theirs.get(), STDERR_FILENO);
      become_command(attachment, request);
    }
    for (Stream* stream : {&input_, &output_, &errors_}) stream->theirs.reset();
  }

  Outcome run() {
    while (!status_) step();
    const auto limit = Clock::now() + straggler_limit;
    while (children_left_ && Clock::now() < limit) {
      ::kill(-1, SIGKILL);
      step();
    }
    while (pass_on(output_, MessageKind::output) || pass_on(errors_, MessageKind::error_output)) continue;
    return {*status_, !children_left_ && !kernel_complained()};
  }

 private:
  void step() {
    while (const auto message = channel_.next()) handle(*message);
    std::array<pollfd, 5> ready{{{channel_.descriptor(), POLLIN, 0},
                                 {pending_.empty() ? -1 : input_.ours.get(), POLLOUT, 0},
                                 {output_.ours.get(), POLLIN, 0},
                                 {errors_.ours.get(), POLLIN, 0},
                                 {children_.get(), POLLIN, 0}}};
    ::poll(ready.data(), ready.size(), heartbeat_period.count());
    if (ready[0].revents != 0 && !channel_.fill()) throw RigBroke("the host has gone");
    if (ready[1].revents != 0) feed_input();
    if (ready[2].revents != 0) pass_on(output_, MessageKind::output);
    if (ready[3].revents != 0) pass_on(errors_, MessageKind::error_output);
    if (ready[4].revents != 0) reap();
    if (Clock::now() - last_heartbeat_ >= heartbeat_period) {
      channel_.send(MessageKind::heartbeat);
      last_heartbeat_ = Clock::now();
    }
  }

  void handle(const Message& message) {
    if (message.kind == MessageKind::interrupt) {
      // The command may not have made its group yet.
      if (::kill(-pid_, message.body.at(0)) != 0) ::kill(pid_, message.body.at(0));
    } else {
      pending_ = message.body;
      if (pending_.empty()) input_.ours.reset();
    }
  }

  void feed_input() {
    const ssize_t written = ::write(input_.ours.get(), pending_.data(), pending_.size());
    if (written < 0) {
      if (errno != EAGAIN) input_.ours.reset();
      return;
    }
    pending_.erase(0, static_cast<std::size_t>(written));
    if (pending_.empty()) channel_.send(MessageKind::input_taken);
  }

  // False if there was nothing to pass on.
  bool pass_on(Stream& stream, MessageKind kind) {
    std::array<char, 32000> block;
    const ssize_t size = ::read(stream.ours.get(), block.data(), block.size());
    if (size > 0) channel_.send(kind, {block.data(), static_cast<std::size_t>(size)});
    if (size == 0 || (size < 0 && errno != EAGAIN)) stream.ours.reset();
    return size > 0;
  }

  void reap() {
    signalfd_siginfo signal{};
    while (::read(children_.get(), &signal, sizeof signal) > 0) continue;
    int status = 0;
    pid_t ended = 0;
    while ((ended = ::waitpid(-1, &status, WNOHANG)) > 0) {
      if (ended == pid_) status_ = shell_status(status);
    }
    children_left_ = ended == 0;
  }

  Channel& channel_;
  Stream input_;
  Stream output_;
  Stream errors_;
  Descriptor children_;
  pid_t pid_ = -1;
  std::string pending_;  // Input that the command has yet to take.
  std::optional<int> status_;
  bool children_left_ = true;
  Clock::time_point last_heartbeat_ = Clock::now();
};

}  // namespace

Outcome run_command(Channel& channel, const Attachment& attachment, const Request& request) {
  const Outcome outcome = Command(channel, attachment, request).run();
  flush_writable(attachment);
  return outcome;
}

}  // namespace verbstorm::host::agent
