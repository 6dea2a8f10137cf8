#include "sim/run/worker.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "sim/core/failure.hpp"

namespace verbstorm::run {
namespace {

[[noreturn]] void fail(std::string_view what) {
  throw RigBroke(fmt::format("cannot {}: {}", what, std::strerror(errno)));
}

[[noreturn]] void live(const std::function<void()>& body, pid_t supervisor, int errors) noexcept {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != supervisor) ::_exit(0);
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  const rlimit none{0, 0};
  ::setrlimit(RLIMIT_CORE, &none);
  ::dup2(errors, STDERR_FILENO);
  body();
  ::_exit(0);
}

}  // namespace

MemoryFile::MemoryFile() : file_(::memfd_create("verbstorm", MFD_CLOEXEC)) {
  if (!file_ || ::fcntl(file_.get(), F_SETFL, O_APPEND) != 0) fail("make a file in memory");
}

std::string MemoryFile::contents() const {
  std::string bytes(static_cast<std::size_t>(std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0)), '\0');
  bytes.resize(
      static_cast<std::size_t>(std::max<ssize_t>(::pread(file_.get(), bytes.data(), bytes.size(), 0), 0)));
  return bytes;
}

Worker::Worker(const std::function<void()>& body) {
  const pid_t supervisor = ::getpid();
  std::fflush(nullptr);
  pid_ = ::fork();
  if (pid_ < 0) fail("start a worker");
  if (pid_ == 0) live(body, supervisor, errors_.descriptor());
  ended_ = host::Descriptor(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  if (ended_) return;
  const int error = errno;
  reap();
  errno = error;
  fail("watch a worker");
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
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace verbstorm::run
