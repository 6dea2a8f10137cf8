// The guest's first process. The kernel also starts it as /modprobe when it wants a module.

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "sim/guest/agent/boot.hpp"
#include "sim/guest/agent/command.hpp"
#include "sim/guest/agent/mounts.hpp"
#include "sim/guest/agent/processors.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host::agent {
namespace {

const char* const modprobe_link = "/modprobe";

int run_modprobe(int argc, char** argv) {
  std::vector<std::string> command{"/sbin/modprobe", "-C", "/dev/null", "-d", modprobe_root};
  command.insert(command.end(), argv + 1, argv + argc);
  if (::chroot(host_root) == 0 && ::chdir("/") == 0) ::execv(command[0].c_str(), c_strings(command).data());
  return 1;
}

void attach(const Attachment& attachment) {
  const timespec now{attachment.time_ns / 1'000'000'000, attachment.time_ns % 1'000'000'000};
  ::clock_settime(CLOCK_REALTIME, &now);
  const Descriptor random(::open("/dev/urandom", O_WRONLY | O_CLOEXEC));
  write_all(random.get(), attachment.entropy);
  ::ioctl(random.get(), RNDRESEEDCRNG);
  mount_host(attachment);
  std::filesystem::create_symlink("init", modprobe_link);
  write_setting("/proc/sys/kernel/modprobe", modprobe_link);
}

Message receive(Channel& channel) {
  for (;;) {
    if (auto message = channel.next()) return *message;
    // The port reads as ended for as long as the host's side is not connected.
    if (!channel.fill()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

[[noreturn]] void serve(Channel& channel) {
  provide_devices();
  start_other_processors();
  Attachment attachment;
  bool used = false;
  for (;;) {
    const Message message = receive(channel);
    if (message.kind == MessageKind::hello) {
      channel.send(MessageKind::booted);
    } else if (message.kind == MessageKind::attach) {
      attachment = decode<Attachment>(message.body);
      attach(attachment);
    } else if (message.kind == MessageKind::run) {
      if (std::exchange(used, true)) provide_devices();
      const Outcome outcome = run_command(channel, attachment, decode<Request>(message.body));
      channel.send(MessageKind::finished, encode(outcome));
    }
  }
}

int run_init() {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGCHLD);
  sigaddset(&blocked, SIGPIPE);
  ::sigprocmask(SIG_BLOCK, &blocked, nullptr);
  // Heartbeats must get out however busy the command keeps the machine.
  ::setpriority(PRIO_PROCESS, 0, -10);
  Descriptor port;
  try {
    port = boot();
    Channel channel(port.get());
    serve(channel);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    if (port) Channel(port.get()).send(MessageKind::broke, error.what());
  }
  return ::reboot(RB_AUTOBOOT);
}

}  // namespace
}  // namespace verbstorm::host::agent

int main(int argc, char** argv) {
  using namespace verbstorm::host::agent;
  if (std::string_view(argv[0]) == modprobe_link) return run_modprobe(argc, argv);
  if (::getpid() == 1) return run_init();
  std::fputs("guest-agent is the guest's first process; verbstorm vm starts it\n", stderr);
  return 2;
}
