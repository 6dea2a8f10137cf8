#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Which QEMU to start, and how.
namespace verbstorm::host {

enum class Accelerator { kvm, tcg };

// Throws CannotRun if it is not installed.
std::filesystem::path qemu_program();

// Empty if nothing speaks against KVM.
std::string why_not_kvm();

// Those to try, in order. VERBSTORM_ACCEL=kvm or tcg allows only that one.
std::vector<Accelerator> accelerators();

// An emulated CPU passes this machine's time stamp counter through. The kernel would measure its rate against
// an emulated timer, which goes wrong when the machine is busy, and then use a far slower clock.
std::int64_t measure_clock_khz();

struct QemuSettings {
  Accelerator accelerator = Accelerator::tcg;
  std::filesystem::path image;
  std::int64_t clock_khz = 0;  // For emulation.
  bool tests_kernel = false;   // As in GuestOptions.
  std::vector<std::string> writable;
  bool restoring = false;  // Wait for a saved boot.
  // Descriptors that QEMU inherits.
  int channel = -1;
  int console = -1;
  int monitor = -1;
  int initramfs = -1;
  int journal = -1;
};

std::vector<std::string> qemu_command(const QemuSettings& settings);

}  // namespace verbstorm::host
