#include "sim/run/worker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "sim/host/system.hpp"

namespace verbstorm::run {
namespace {

[[noreturn]] void live(const std::function<void()>& body, pid_t supervisor, int errors) noexcept {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != supervisor) ::_exit(0);
  // Not SIG_IGN, nor a hard limit: a program that the worker starts would inherit those.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int /*signal*/) {});
  rlimit core{};
  ::getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  ::setrlimit(RLIMIT_CORE, &core);
  ::dup2(errors, STDERR_FILENO);
  body();
  ::_exit(0);
}

}  // namespace

MemoryFile::MemoryFile() : file_(::memfd_create("verbstorm", MFD_CLOEXEC)) {
  if (!file_ || ::fcntl(file_.get(), F_SETFL, O_APPEND) != 0) host::fail_to("make a file in memory");
}

std::string MemoryFile::contents() const {
  return host::read_all(file_.get());
}

Worker::Worker(const std::function<void()>& body) {
  const pid_t supervisor = ::getpid();
  std::fflush(nullptr);
  pid_ = ::fork();
  if (pid_ < 0) host::fail_to("start a worker");
  if (pid_ == 0) live(body, supervisor, errors_.descriptor());
  ended_ = host::Descriptor(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  if (ended_) return;
  const int error = errno;
  reap();
  errno = error;
  host::fail_to("watch a worker");
}

Worker::~Worker() {
  if (pid_ > 0) reap();
}

bool Worker::ends_within(Duration limit) const {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + limit;
  for (pollfd ended{ended_.get(), POLLIN, 0}; steady_clock::now() < deadline;) {
    const milliseconds left = ceil<milliseconds>(deadline - steady_clock::now());
    if (::poll(&ended, 1, static_cast<int>(std::clamp<milliseconds>(left, 0ms, 1h).count())) > 0) return true;
  }
  return false;
}

int Worker::reap() {
  ::kill(pid_, SIGKILL);
  int status = 0;
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  pid_ = 0;
  return host::shell_status(status);
}

}  // namespace verbstorm::run
