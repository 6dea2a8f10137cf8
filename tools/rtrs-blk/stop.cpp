#include "tools/rtrs-blk/stop.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

namespace verbstorm::blk {
namespace {

std::atomic<bool> clean_stops{false};
std::atomic<int> received{0};
int stop_event = -1;  // Readable from the first signal on.

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

void watch() {
  const sigset_t signals = stop_signals();
  int signal = 0;
  while (sigwait(&signals, &signal) == 0) {
    if (received.exchange(signal) != 0 || !clean_stops) end_by_stop_signal();
    eventfd_write(stop_event, 1);
  }
}

bool wait(int descriptor, int timeout_ms) {
  std::array<pollfd, 2> watched{{{stop_event, POLLIN}, {descriptor, POLLIN}}};
  while (::poll(watched.data(), watched.size(), timeout_ms) < 0 && errno == EINTR) {
  }
  return !stop_requested();
}

}  // namespace

void watch_stop_signals() {
  stop_event = ::eventfd(0, EFD_CLOEXEC);
  if (stop_event < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(watch).detach();
}

void begin_clean_stops() {
  clean_stops = true;
}

bool stop_requested() {
  return received != 0;
}

bool sleep_unless_stopped(std::chrono::milliseconds duration) {
  return wait(-1, static_cast<int>(duration.count()));
}

bool wait_until_readable(int descriptor) {
  return wait(descriptor, -1);
}

void wait_for_stop() {
  wait(-1, -1);
}

void end_by_stop_signal() {
  const sigset_t signals = stop_signals();
  std::signal(received, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(received);
  ::_exit(128 + received);
}

}  // namespace verbstorm::blk
