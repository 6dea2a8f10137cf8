#include "sim/guest/shared_guest.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <thread>

#include "sim/core/failure.hpp"
#include "sim/guest/relay.hpp"
#include "sim/host/sockets.hpp"
#include "sim/host/system.hpp"

// A keeper process holds one machine, and lends its port to one borrower at a time. A borrower that sends a
// byte back has left the guest fit for the next. Keepers are numbered, and a borrower claims the first that
// is unclaimed, so there are only as many as there have been borrowers at once.
namespace verbstorm::host {
namespace {

constexpr int most_keepers = 1024;

struct Claim {
  std::string keeper_name;
  Descriptor lock;
};

Claim claim_keeper(pid_t owner, const GuestOptions& options) {
  std::string folders = options.kernel;
  for (const auto& folder : options.writable) folders += ":" + std::filesystem::absolute(folder).string();
  for (int number = 0; number < most_keepers; ++number) {
    const std::string name = fmt::format("verbstorm-guest-{}-{}-{:x}-{}", ::getuid(), owner,
                                         std::hash<std::string>{}(folders), number);
    if (Descriptor lock = bind_abstract(name + "-claim")) return {name, std::move(lock)};
  }
  throw RigBroke(fmt::format("cannot claim any of {} shared guests", most_keepers));
}

// Abstract names have no permissions of their own.
bool same_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

// The answer to a borrower is the port's descriptors, or an exit status and its reason.
void lend(int borrower, const GuestPort& port) {
  send_with_descriptors(borrower, "lent", {port.channel, port.console});
}

void refuse(int borrower, const Failure& failure) {
  send_with_descriptors(borrower, static_cast<char>(failure.status()) + std::string(failure.what()), {});
}

std::vector<Descriptor> borrow(int keeper) {
  Packet answer = receive_packet(keeper);
  if (answer.descriptors.size() == 2) return std::move(answer.descriptors);
  if (answer.bytes.empty()) throw RigBroke("the keeper of the shared guest has gone");
  throw Failure(static_cast<ExitStatus>(answer.bytes[0]), answer.bytes.substr(1));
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

Descriptor reach_keeper(const Claim& claim, pid_t owner, const GuestOptions& options) {
  if (const Descriptor listener = bind_abstract(claim.keeper_name)) {
    checked(::listen(listener.get(), SOMAXCONN), "listen for tests");
    start_keeper(listener.get(), owner, options);
  }
  Descriptor keeper = connect_abstract(claim.keeper_name);
  if (!keeper || !same_user(keeper.get())) throw RigBroke("cannot reach the keeper of the shared guest");
  return keeper;
}

}  // namespace

int run_in_shared_guest(const std::vector<std::string>& command, const GuestOptions& options) {
  const pid_t owner = ::getppid();
  const Claim claim = claim_keeper(owner, options);
  const Descriptor keeper = reach_keeper(claim, owner, options);
  const std::vector<Descriptor> port = borrow(keeper.get());
  const Outcome outcome = relay_command({port[0].get(), port[1].get()}, command, options);
  const auto status = static_cast<ExitStatus>(outcome.status);
  if (outcome.reusable != 0 && (status == ExitStatus::passed || status == ExitStatus::cannot_run)) {
    ::send(keeper.get(), "", 1, MSG_NOSIGNAL);
  }
  return static_cast<int>(status);
}

}  // namespace verbstorm::host
