#include "sim/guest/qemu.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "sim/core/failure.hpp"
#include "sim/guest/channel.hpp"
#include "sim/host/process.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

constexpr int memory_mib = 3072;

// A panic ends QEMU. The rest leaves out what a throwaway machine need not wait for.
constexpr std::string_view kernel_arguments =
    "console=ttyS0 loglevel=5 panic=-1 mitigations=off nokaslr init_on_alloc=0 cryptomgr.notests "
    "no_timer_check rcupdate.rcu_expedited=1 printk.devkmsg=on lsm=capability audit=0 i8042.nokbd "
    "i8042.noaux "
    "8250.nr_uarts=1 log_buf_len=1M";

// The agent starts the second CPU; agent/processors.hpp says why. The last two spare patches to the kernel's
// code as it starts.
constexpr std::string_view emulation_arguments = "tsc=reliable maxcpus=1 noreplace-smp no_ipi_broadcast=1";

// Red zones, poison and sanity checks for the heap, and the whole log for the journal.
constexpr std::string_view testing_arguments = " slub_debug=FZP oops=panic loglevel=7";

// QEMU's option parser takes a doubled comma for a plain one.
std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : text) result.append(letter == ',' ? 2 : 1, letter);
  return result;
}

void add_export(std::vector<std::string>& command, const std::string& tag, const std::string& folder,
                bool writable) {
  command.insert(command.end(),
                 {"-fsdev",
                  fmt::format("local,id={},path={},security_model=none,multidevs=remap,readonly={}", tag,
                              escaped(folder), writable ? "off" : "on"),
                  "-device", fmt::format("virtio-9p-pci,fsdev={0},mount_tag={0}", tag)});
}

}  // namespace

std::filesystem::path qemu_program() {
  std::filesystem::path program = find_program("qemu-system-x86_64");
  if (program.empty())
    throw CannotRun("the guest needs qemu-system-x86_64, from the package qemu-system-x86");
  return program;
}

std::string why_not_kvm() {
  if (!Descriptor(::open("/dev/kvm", O_RDWR | O_CLOEXEC)))
    return fmt::format("/dev/kvm: {}", strerror(errno));
  // Some virtual machines offer a /dev/kvm that can run only kernels made for it.
  const std::string processors = read_setting("/proc/cpuinfo");
  if (processors.find(" vmx ") == std::string::npos && processors.find(" svm ") == std::string::npos) {
    return "the CPU has neither VMX nor SVM";
  }
  return "";
}

std::vector<Accelerator> accelerators() {
  const char* setting = std::getenv("VERBSTORM_ACCEL");
  const std::string_view wanted = setting ? setting : "";
  if (wanted == "tcg") return {Accelerator::tcg};
  if (!wanted.empty() && wanted != "kvm") {
    throw BadInput(fmt::format("VERBSTORM_ACCEL is \"{}\"; it may be kvm, tcg or empty", wanted));
  }
  const std::string obstacle = why_not_kvm();
  if (wanted == "kvm" && !obstacle.empty()) throw CannotRun("VERBSTORM_ACCEL is kvm, but " + obstacle);
  if (wanted == "kvm") return {Accelerator::kvm};
  if (obstacle.empty()) return {Accelerator::kvm, Accelerator::tcg};
  return {Accelerator::tcg};
}

std::int64_t measure_clock_khz() {
#ifdef __x86_64__
  using Clock = std::chrono::steady_clock;
  // A reading counts only if nothing came between its two halves. The bound grows, for slow clocks.
  const auto sample = [] {
    for (std::chrono::nanoseconds bound(200);; bound += bound / 16) {
      const auto before = Clock::now();
      const auto ticks = __builtin_ia32_rdtsc();
      if (Clock::now() - before < bound) return std::pair(before, ticks);
    }
  };
  const auto [start, first] = sample();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const auto [end, last] = sample();
  return static_cast<std::int64_t>(last - first) * 1'000'000 / std::chrono::nanoseconds(end - start).count();
#else
  return 0;
#endif
}

std::vector<std::string> qemu_command(const QemuSettings& settings) {
  const bool kvm = settings.accelerator == Accelerator::kvm;
  // Emulation copies a byte at a time when asked for "rep movsb", and walks a fifth level of page tables.
  const char* cpu = kvm ? "host" : "max,erms=off,fsrm=off,la57=off";
  std::vector<std::string> command{qemu_program(), "-nodefaults", "-no-user-config", "-no-reboot"};
  const std::pair<const char*, std::string> options[] = {
      {"-machine", "pc,smm=off,vmport=off,usb=off"},
      {"-accel", kvm ? "kvm" : "tcg,thread=multi"},
      {"-cpu", cpu},
      {"-smp", "2"},
      {"-m", std::to_string(memory_mib)},
      {"-display", "none"},
      {"-nic", "none"},
      {"-kernel", settings.image / "kernel"},
      {"-initrd", fmt::format("/proc/self/fd/{}", settings.initramfs)},
      {"-append",
       std::string(kernel_arguments) + std::string(settings.tests_kernel ? testing_arguments : "") +
           (kvm ? "" : fmt::format(" {} tsc_early_khz={}", emulation_arguments, settings.clock_khz))},
      {"-chardev", fmt::format("file,id=console,append=on,path=/proc/self/fd/{}", settings.console)},
      {"-chardev", fmt::format("socket,id=monitor,fd={}", settings.monitor)},
      {"-mon", "monitor,mode=control"},
      {"-serial", "chardev:console"},
      {"-chardev", fmt::format("socket,id=channel,fd={}", settings.channel)},
      {"-device", "virtio-serial-pci,max_ports=2"},
      {"-device", fmt::format("virtserialport,chardev=channel,name={}", port_name)},
  };
  for (const auto& [option, value] : options) command.insert(command.end(), {option, value});
  if (settings.tests_kernel) {
    command.insert(
        command.end(),
        {"-chardev", fmt::format("file,id=journal,append=on,path=/proc/self/fd/{}", settings.journal),
         "-device", "isa-debugcon,chardev=journal"});
  }
  if (settings.restoring) command.insert(command.end(), {"-incoming", "defer"});
  add_export(command, "host", "/", false);
  for (std::size_t slot = 0; slot < max_writable_folders; ++slot) {
    const bool used = slot < settings.writable.size();
    add_export(command, fmt::format("out{}", slot), used ? settings.writable[slot] : "/", used);
  }
  return command;
}

}  // namespace verbstorm::host
