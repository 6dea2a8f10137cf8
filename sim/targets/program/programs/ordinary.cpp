// Uses Linux as ordinary programs do, and prints what it sees. That has to be the same on the simulator as
// alone.
//   ordinary CASE
#include <arpa/inet.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using std::this_thread::sleep_for;

void show(const char* what, long result) {
  std::printf("%s: %s\n", what, result < 0 ? ::strerrorname_np(errno) : std::to_string(result).c_str());
  std::fflush(stdout);
}

std::array<int, 2> make_pipe() {
  std::array<int, 2> ends{};
  show("pipe", ::pipe(ends.data()));
  return ends;
}

long read_byte(int descriptor) {
  char byte = 0;
  return ::read(descriptor, &byte, 1);
}

int status_of(pid_t child) {
  int status = 0;
  return ::waitpid(child, &status, 0) == child ? status : -1;
}

volatile sig_atomic_t handled = 0;

void handle(int signal, int flags) {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { handled = handled + 1; };
  action.sa_flags = flags;
  ::sigaction(signal, &action, nullptr);
}

void signals() {
  const auto ends = make_pipe();
  handle(SIGALRM, 0);
  ::ualarm(200'000, 0);
  show("an interrupted read", read_byte(ends[0]));
  handle(SIGALRM, SA_RESTART);
  std::thread writer([&] {
    while (handled < 2) sleep_for(1ms);
    std::ignore = ::write(ends[1], "x", 1);
  });
  ::ualarm(50'000, 0);
  show("a restarted read", read_byte(ends[0]));
  writer.join();

  sigset_t one;
  sigset_t none;
  ::sigemptyset(&one);
  ::sigaddset(&one, SIGUSR1);
  ::sigprocmask(SIG_BLOCK, &one, &none);
  handle(SIGUSR1, SA_RESTART);
  ::raise(SIGUSR1);
  show("handled while blocked", handled);
  show("ppoll", ::ppoll(nullptr, 0, nullptr, &none));
  show("handled", handled);
  ::kill(::getpid(), SIGUSR1);
  signalfd_siginfo details{};
  show("signalfd", ::read(::signalfd(-1, &one, 0), &details, sizeof details));
  show("sent by itself", static_cast<pid_t>(details.ssi_pid) == ::getpid() ? 1 : 0);
  const timespec soon{0, 1000};
  show("sigtimedwait", ::sigtimedwait(&one, nullptr, &soon));
}

void threads() {
  static const auto ends = make_pipe();
  pthread_t cancelled{};
  ::pthread_create(
      &cancelled, nullptr, [](void* /*unused*/) -> void* { return read_byte(ends[0]), nullptr; }, nullptr);
  sleep_for(10ms);
  ::pthread_cancel(cancelled);
  void* result = nullptr;
  ::pthread_join(cancelled, &result);
  show("cancelled", result == PTHREAD_CANCELED ? 1 : 0);

  std::atomic<int> turn = 0;
  std::thread spinner([&] {
    while (turn != 1) continue;
    turn = 2;
  });
  sleep_for(1ms);
  turn = 1;
  while (turn != 2) _mm_pause();
  spinner.join();

  std::thread reader([&] {
    turn = 3;
    show("a read whose descriptor was closed", read_byte(ends[0]));
  });
  while (turn != 3) std::this_thread::yield();
  sleep_for(300ms);
  ::close(ends[0]);
  sleep_for(10ms);
  std::ignore = ::write(ends[1], "x", 1);
  reader.join();
}

void processes() {
  auto* go = static_cast<sem_t*>(
      ::mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  ::sem_init(go, 1, 0);
  const pid_t parent = ::getpid();
  pid_t child = ::fork();
  if (child == 0) ::_exit(::sem_wait(go) == 0 && ::getppid() == parent ? 7 : 1);
  show("not yet", ::waitpid(child, nullptr, WNOHANG));
  ::sem_post(go);
  show("exited", status_of(child));
  for (const int signal : {SIGTERM, SIGKILL}) {
    child = ::fork();
    if (child == 0) ::_exit(::pause());
    ::kill(child, signal);
    show("killed", status_of(child));
  }
  show("gone", ::kill(child, 0));
  show("system", std::system("echo one | tr o O; exit 3"));  // NOLINT(cert-env33-c)
  std::array<char*, 2> words{const_cast<char*>("/no/such/program"), nullptr};
  show("spawn", ::posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ));

  show("mkfifo", ::mkfifo("named", 0600));
  child = ::fork();
  if (child == 0) ::_exit(static_cast<int>(::write(::open("named", O_WRONLY), "x", 1)));
  show("from a named pipe", read_byte(::open("named", O_RDONLY)));
  show("its writer", status_of(child));
  ::unlink("named");
}

void timers() {
  const int timer = ::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
  const int set = ::epoll_create1(0);
  epoll_event event{EPOLLIN | EPOLLET, {}};
  ::epoll_ctl(set, EPOLL_CTL_ADD, timer, &event);
  std::uint64_t count = 0;
  show("unarmed", ::read(timer, &count, sizeof count));
  const itimerspec once{{}, {0, 30'000'000}};
  const auto start = std::chrono::steady_clock::now();
  const auto counted = __rdtsc();
  ::timerfd_settime(timer, 0, &once, nullptr);
  show("epoll", ::epoll_wait(set, &event, 1, -1));
  show("in time", std::chrono::steady_clock::now() - start >= 30ms && __rdtsc() > counted ? 1 : 0);
  show("no second edge", ::epoll_wait(set, &event, 1, 5));
  fd_set ready;
  FD_ZERO(&ready);
  FD_SET(timer, &ready);
  show("select", ::select(timer + 1, &ready, nullptr, nullptr, nullptr));
  show("expired", ::read(timer, &count, sizeof count));
  timeval limit{0, 5000};
  show("select again", ::select(timer + 1, &ready, nullptr, nullptr, &limit));

  sigevent how{};
  how.sigev_notify = SIGEV_THREAD;
  how.sigev_notify_function = [](sigval /*value*/) { handled = 1; };
  timer_t other{};
  ::timer_create(CLOCK_REALTIME, &how, &other);
  ::timer_settime(other, 0, &once, nullptr);
  while (handled == 0) sleep_for(1ms);
  while (std::chrono::steady_clock::now() < start + 200ms) continue;
}

sockaddr* plain(sockaddr_in& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

sockaddr_in bind_anywhere(int socket) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  show("bind", ::bind(socket, plain(address), size));
  ::getsockname(socket, plain(address), &size);
  return address;
}

void sockets() {
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = bind_anywhere(listener);
  show("nobody listens", ::connect(::socket(AF_INET, SOCK_STREAM, 0), plain(address), sizeof address));
  pollfd eager{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLOUT, 0};
  show("the same, without blocking", ::connect(eager.fd, plain(address), sizeof address));
  int error = 0;
  socklen_t size = sizeof error;
  ::poll(&eager, 1, -1);
  ::getsockopt(eager.fd, SOL_SOCKET, SO_ERROR, &error, &size);
  show("its error", (eager.revents & POLLERR) != 0 ? error : 0);
  ::listen(listener, 1);
  show("taken", ::bind(::socket(AF_INET, SOCK_STREAM, 0), plain(address), sizeof address));

  const int client = ::socket(AF_INET, SOCK_STREAM, 0);
  show("connect", ::connect(client, plain(address), sizeof address));
  sockaddr_in seen{};
  sockaddr_in own{};
  size = sizeof seen;
  const int server = ::accept(listener, plain(seen), &size);
  ::getsockname(client, plain(own), &size);
  show("one address at both ends", std::memcmp(&seen, &own, sizeof own));
  std::vector<char> sent(20 << 20, 'x');
  std::vector<char> received(sent.size());
  std::thread sender([&] { std::ignore = ::write(client, sent.data(), sent.size()); });
  show("all of a long write", ::recv(server, received.data(), received.size(), MSG_WAITALL));
  sender.join();
  const timeval limit{0, 20'000};
  ::setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  show("a read that times out", read_byte(client));
  ::close(server);
  pollfd closed{client, POLLIN, 0};
  ::poll(&closed, 1, -1);
  show("after the peer's close", closed.revents);
  show("one more write", ::write(client, "x", 1));
  sleep_for(100ms);
  show("and another", ::send(client, "x", 1, MSG_NOSIGNAL));

  const int datagrams = ::socket(AF_INET, SOCK_DGRAM, 0);
  address = bind_anywhere(datagrams);
  show("sendto", ::sendto(datagrams, "abc", 3, 0, plain(address), sizeof address));
  show("recvfrom", ::recvfrom(datagrams, received.data(), 10, 0, plain(seen), &size));
  show("from itself", std::memcmp(&seen, &address, sizeof seen));
}

// The cases from here on are for the simulator alone.
void chance() {
  std::printf("%d %ld %u %llu\n", ::getpid(), ::time(nullptr), std::random_device("/dev/urandom")(),
              __rdtsc());
}

// 192.0.2.0/24 is set aside for examples.
void outside() {
  sockaddr_in address{AF_INET, htons(9), {::inet_addr("192.0.2.1")}, {}};
  int family = 0;
  socklen_t size = sizeof family;
  const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
  ::getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  if (::getpid() < 5'000'000) return;  // Not simulated.
  show("family", family);
  show("connect", ::connect(socket, plain(address), sizeof address));
}

void unknown_call() {
  ::syscall(SYS_io_uring_setup, 0, nullptr);
}

void deadlock() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  ::pthread_mutex_lock(&mutex);
  std::thread([&] { ::pthread_mutex_lock(&mutex); }).join();
}

void data_race() {
  int count = 0;
  std::thread other([&] { ++count; });
  ++count;
  other.join();
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)()> cases{
      {"signals", signals},   {"threads", threads},           {"processes", processes}, {"timers", timers},
      {"sockets", sockets},   {"unknown-call", unknown_call}, {"chance", chance},       {"outside", outside},
      {"deadlock", deadlock}, {"data-race", data_race}};
  if (count != 2 || !cases.contains(arguments[1])) return 2;
  if (ibv_device** devices = ::ibv_get_device_list(nullptr)) ::ibv_free_device_list(devices);
  cases.at(arguments[1])();
}
