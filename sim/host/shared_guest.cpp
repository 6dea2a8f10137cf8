#include "sim/host/shared_guest.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <thread>

#include "sim/core/failure.hpp"
#include "sim/host/relay.hpp"
#include "sim/host/system.hpp"

// A keeper process holds the machine, and lends its port to one borrower at a time. A borrower that sends a
// byte back has left the guest fit for the next.
namespace verbstorm::host {
namespace {

// In the abstract namespace, where a name goes when its socket does.
sockaddr_un keeper_address(pid_t owner, const GuestOptions& options) {
  std::string folders = options.kernel;
  for (const auto& folder : options.writable) folders += ":" + std::filesystem::absolute(folder).string();
  sockaddr_un address{AF_UNIX, {}};
  fmt::format_to(&address.sun_path[1], "verbstorm-guest-{}-{}-{:x}", ::getuid(), owner,
                 std::hash<std::string>{}(folders));
  return address;
}

Descriptor make_socket() {
  return Descriptor(checked(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "make a socket"));
}

// Such names have no permissions of their own.
bool same_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

// An exit status and its reason; with status 0, the port's descriptors.
struct Loan {
  std::array<char, 65536> text{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(GuestPort))> control{};
  iovec data{text.data(), text.size() - 1};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

void lend(int borrower, const GuestPort& port) {
  Loan loan;
  loan.data.iov_len = 1;
  cmsghdr* header = CMSG_FIRSTHDR(&loan.message);
  *header = {CMSG_LEN(sizeof port), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &port, sizeof port);
  ::sendmsg(borrower, &loan.message, MSG_NOSIGNAL);
}

void refuse(int borrower, const Failure& failure) {
  const std::string text = static_cast<char>(failure.status()) + std::string(failure.what());
  ::send(borrower, text.data(), text.size(), MSG_NOSIGNAL);
}

GuestPort borrow(int keeper) {
  Loan loan;
  const ssize_t size = ::recvmsg(keeper, &loan.message, MSG_CMSG_CLOEXEC);
  if (size > 0 && loan.text[0] != 0) throw Failure(static_cast<ExitStatus>(loan.text[0]), &loan.text[1]);
  const cmsghdr* header = CMSG_FIRSTHDR(&loan.message);
  if (size <= 0 || header == nullptr) throw RigBroke("the keeper of the shared guest has gone");
  GuestPort port;
  std::memcpy(&port, CMSG_DATA(header), sizeof port);
  return port;
}

// An idle guest says nothing, so anything to read means that it has stopped.
bool has_stopped(const Machine& machine) {
  pollfd readable{machine.port().channel, POLLIN, 0};
  return ::poll(&readable, 1, 0) != 0;
}

[[noreturn]] void keep(int listener, int owner, const GuestOptions& options) {
  std::thread([owner] {
    pollfd ended{owner, POLLIN, 0};
    while (::poll(&ended, 1, -1) < 0) continue;
    ::_exit(0);
  }).detach();
  std::optional<Machine> machine;
  for (;;) {
    const Descriptor borrower(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!borrower || !same_user(borrower.get())) continue;
    try {
      if (!machine || has_stopped(*machine)) machine.emplace(options);
      lend(borrower.get(), machine->port());
      char fit = 0;
      if (::read(borrower.get(), &fit, 1) != 1) machine.reset();
    } catch (const Failure& failure) {
      refuse(borrower.get(), failure);
    }
  }
}

// ctest waits for all that hold a test's output, and kills a late test's descendants. The keeper is neither.
void start_keeper(int listener, pid_t owner, const GuestOptions& options) {
  const Descriptor watch(static_cast<int>(checked(::syscall(SYS_pidfd_open, owner, 0), "watch the parent")));
  const pid_t child = checked(::fork(), "start the guest's keeper");
  if (child > 0) {
    ::waitpid(child, nullptr, 0);
    return;
  }
  ::setsid();
  if (::fork() != 0) ::_exit(0);
  const int nothing = ::open("/dev/null", O_RDWR);
  for (const std::string& name : names_in("/proc/self/fd")) {
    const int descriptor = std::stoi(name);
    if (descriptor != listener && descriptor != watch.get()) ::dup2(nothing, descriptor);
  }
  keep(listener, watch.get(), options);
}

Descriptor reach_keeper(const GuestOptions& options) {
  const pid_t owner = ::getppid();
  const sockaddr_un name = keeper_address(owner, options);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (const Descriptor listener = make_socket(); ::bind(listener.get(), address, sizeof name) == 0) {
      checked(::listen(listener.get(), SOMAXCONN), "listen for tests");
      start_keeper(listener.get(), owner, options);
    }
    Descriptor keeper = make_socket();
    if (::connect(keeper.get(), address, sizeof name) == 0 && same_user(keeper.get())) return keeper;
    // Another process has the name, and is about to listen.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  throw RigBroke("cannot reach the keeper of the shared guest");
}

}  // namespace

int run_in_shared_guest(const std::vector<std::string>& command, const GuestOptions& options) {
  const Descriptor keeper = reach_keeper(options);
  const GuestPort port = borrow(keeper.get());
  const Descriptor channel(port.channel);
  const Descriptor console(port.console);
  const Outcome outcome = relay_command(port, command, options);
  const auto status = static_cast<ExitStatus>(outcome.status);
  if (outcome.reusable != 0 && (status == ExitStatus::passed || status == ExitStatus::cannot_run)) {
    ::send(keeper.get(), "", 1, MSG_NOSIGNAL);
  }
  return static_cast<int>(status);
}

}  // namespace verbstorm::host
