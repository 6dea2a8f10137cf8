#include "sim/host/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <sstream>

#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

// Every descriptor but the standard three.
void close_others_on_exec() {
  if (::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) == 0) return;
  for (int descriptor = 3; descriptor < 1024; ++descriptor) ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

}  // namespace

std::filesystem::path find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(std::string(path ? path : "/usr/bin:/bin") + ":/usr/sbin:/sbin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path program = std::filesystem::path(folder) / name;
    if (!folder.empty() && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

Child::Child(const std::vector<std::string>& command, const Streams& streams, int stop_signal)
    : stop_signal_(stop_signal) {
  const std::vector<char*> arguments = c_strings(command);
  const pid_t parent = ::getpid();
  pid_ = checked(::fork(), "start " + command[0]);
  if (pid_ > 0) return;

  ::setsid();
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(stop_signal, SIG_DFL);
  ::prctl(PR_SET_PDEATHSIG, stop_signal);
  if (::getppid() != parent) ::_exit(127);
  const int nothing = ::open("/dev/null", O_RDWR);
  ::dup2(nothing, STDIN_FILENO);
  ::dup2(streams.output < 0 ? nothing : streams.output, STDOUT_FILENO);
  ::dup2(streams.errors < 0 ? nothing : streams.errors, STDERR_FILENO);
  close_others_on_exec();
  for (const int descriptor : streams.inherited) ::fcntl(descriptor, F_SETFD, 0);
  ::execv(arguments[0], arguments.data());
  ::_exit(127);
}

Child::~Child() {
  if (pid_ < 0) return;
  ::kill(pid_, stop_signal_);
  wait();
}

int Child::wait() {
  int status = 0;
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  pid_ = -1;
  return shell_status(status);
}

}  // namespace verbstorm::host
