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

struct QemuSettings {
  Accelerator accelerator = Accelerator::tcg;
  std::filesystem::path image;
  std::vector<std::string> writable;
  // Descriptors that QEMU inherits.
  int channel = -1;
  int console = -1;
  int initramfs = -1;
};

std::vector<std::string> qemu_command(const QemuSettings& settings);

}  // namespace verbstorm::host
