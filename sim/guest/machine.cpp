#include "sim/guest/machine.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/random.h>

#include <algorithm>
#include <csignal>

#include "sim/core/failure.hpp"
#include "sim/guest/channel.hpp"
#include "sim/guest/image.hpp"
#include "sim/guest/saved_boot.hpp"
#include "sim/host/sockets.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

using namespace std::chrono_literals;

constexpr Duration boot_limit = 300s;
// While emulation is still there to fall back on.
constexpr Duration kvm_boot_limit = 30s;
constexpr std::size_t console_limit = 32768;

std::vector<std::string> make_writable_folders(const std::vector<std::filesystem::path>& wanted) {
  std::vector<std::string> folders;
  for (const std::filesystem::path& given : wanted) {
    const std::filesystem::path folder = given.empty() ? "." : given;
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (!error && ::access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
    if (error) throw BadInput(fmt::format("cannot write to {}: {}", folder.string(), error.message()));
    folders.push_back(std::filesystem::canonical(folder));
  }
  // Two mounts of one folder would each keep their own cache of it.
  const auto all = folders;
  std::erase_if(folders, [&all](const std::string& folder) {
    return std::ranges::any_of(all,
                               [&](const std::string& other) { return folder.starts_with(other + "/"); });
  });
  std::ranges::sort(folders);
  folders.erase(std::unique(folders.begin(), folders.end()), folders.end());
  if (folders.size() > max_writable_folders) {
    throw BadInput(fmt::format("the guest can write to at most {} folders", max_writable_folders));
  }
  if (std::ranges::count(folders, "/") != 0)
    throw BadInput("the guest may not write to all of /; name a folder");
  return folders;
}

Attachment make_attachment(const QemuSettings& settings) {
  std::string entropy(32, '\0');
  checked(::getrandom(entropy.data(), entropy.size(), 0), "get random bytes");
  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  return {now.count(), entropy, settings.image, settings.writable};
}

}  // namespace

void guest_broke(const GuestPort& port, const std::string& what) {
  std::string log = read_all(port.console);
  std::erase(log, '\r');
  const bool panicked = log.find("Kernel panic") != std::string::npos;
  if (log.size() > console_limit) log.replace(0, log.find('\n', log.size() - console_limit), "[...]");
  if (log.ends_with('\n')) log.pop_back();
  const std::string message =
      fmt::format("{}. Its console log{}", panicked ? "the guest's kernel panicked" : what,
                  log.empty() ? " is empty." : ":\n" + log);
  if (panicked) throw GuestPanicked(message, port.journal < 0 ? "" : read_all(port.journal));
  throw RigBroke(message);
}

Machine::Machine(const GuestOptions& options) {
  qemu_program();
  agent_program();
  const std::vector<Accelerator> candidates = accelerators();
  QemuSettings settings;
  settings.image = prepare_image(options.kernel);
  settings.tests_kernel = options.tests_kernel;
  settings.writable = make_writable_folders(options.writable);
  if (candidates.front() != Accelerator::kvm || !boot_with_kvm(settings, candidates.size() > 1)) {
    boot_emulated(settings);
  }
  Channel(channel_.get()).send(MessageKind::attach, encode(make_attachment(settings)));
}

bool Machine::boot_with_kvm(QemuSettings settings, bool may_fall_back) {
  settings.accelerator = Accelerator::kvm;
  try {
    const Descriptor monitor = start(settings);
    wait_for_boot(may_fall_back ? kvm_boot_limit : boot_limit);
    return true;
  } catch (const RigBroke&) {
    if (!may_fall_back) throw;
    fmt::print(stderr, "verbstorm: the guest did not boot with KVM; VERBSTORM_ACCEL=tcg saves the attempt\n");
    return false;
  }
}

void Machine::boot_emulated(QemuSettings settings) {
  settings.clock_khz = measure_clock_khz();
  const SavedBoot saved(settings);
  const char* cold = std::getenv("VERBSTORM_COLD_BOOT");
  const bool use_saved = cold == nullptr || *cold == '\0' || std::string_view(cold) == "0";
  try {
    if (const Descriptor state = use_saved ? saved.open() : Descriptor()) {
      QemuSettings restoring = settings;
      restoring.restoring = true;
      Monitor(start(restoring)).restore(state.get());
      wait_for_boot(boot_limit);
      return;
    }
  } catch (const RigBroke& failure) {
    fmt::print(stderr, "verbstorm: booting afresh, since the saved boot failed: {}\n", failure.what());
    saved.discard();
  }
  Descriptor socket = start(settings);
  wait_for_boot(boot_limit);
  if (!use_saved) return;
  Monitor monitor(std::move(socket));
  saved.save(monitor);
}

Descriptor Machine::start(QemuSettings settings) {
  qemu_.reset();
  SocketPair channel;
  SocketPair monitor;
  channel_ = std::move(channel.ours);
  console_ = memory_file();
  ::fcntl(console_.get(), F_SETFL, O_APPEND);
  const Descriptor initramfs = memory_file(make_initramfs(settings.image));
  settings.channel = channel.theirs.get();
  settings.console = console_.get();
  settings.monitor = monitor.theirs.get();
  settings.initramfs = initramfs.get();
  settings.journal = journal_.get();
  const std::vector inherited{settings.channel, settings.console, settings.monitor, settings.initramfs,
                              settings.journal};
  qemu_ = std::make_unique<Child>(qemu_command(settings),
                                  Child::Streams{settings.console, settings.console, inherited}, SIGKILL);
  return std::move(monitor.ours);
}

void Machine::wait_for_boot(Duration limit) {
  Channel channel(channel_.get());
  channel.send(MessageKind::hello);
  for (Duration waited{}; waited < limit; waited += 1s) {
    pollfd readable{channel.descriptor(), POLLIN, 0};
    if (::poll(&readable, 1, 1000) <= 0) {
      // QEMU pauses the machine on such an error, and stays.
      if (read_all(console_.get()).find("KVM internal error") != std::string::npos) break;
      continue;
    }
    if (!channel.fill()) guest_broke(port(), "the guest stopped while booting");
    if (const auto message = channel.next()) {
      if (message->kind == MessageKind::booted) return;
      guest_broke(port(), "the guest did not boot: " + message->body);
    }
  }
  guest_broke(port(), "the guest hung while booting");
}

}  // namespace verbstorm::host
