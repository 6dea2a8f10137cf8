#include "sim/guest/saved_boot.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/guest/image.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view prefix = "boot-";
// Builds that differ may share a cache.
constexpr std::size_t most_kept = 6;

std::size_t fingerprint(const QemuSettings& settings) {
  // The measured rate differs a little each time.
  const QemuSettings essentials{settings.accelerator, settings.image, (settings.clock_khz + 1000) / 2000,
                                settings.tests_kernel};
  const auto qemu_time = fs::last_write_time(qemu_program()).time_since_epoch().count();
  return std::hash<std::string>{}(fmt::format("{} {} {}", fmt::join(qemu_command(essentials), " "), qemu_time,
                                              read_file(agent_program())));
}

// QEMU restores a damaged page without a word, so a saved boot ends with a checksum, which QEMU never reads.
using Checksum = std::size_t;

off_t size_of(int file) {
  struct stat status{};
  checked(::fstat(file, &status), "examine a saved boot");
  return status.st_size;
}

Checksum checksum_of(int file, off_t length) {
  const auto size = static_cast<std::size_t>(length);
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  if (bytes == MAP_FAILED) fail_to("read a saved boot");
  const Checksum sum = std::hash<std::string_view>{}({static_cast<const char*>(bytes), size});
  ::munmap(bytes, size);
  return sum;
}

void append_checksum(int file) {
  const off_t end = size_of(file);
  const Checksum sum = checksum_of(file, end);
  if (::pwrite(file, &sum, sizeof sum, end) != sizeof sum) fail_to("write a saved boot");
}

void require_checksum(int file) {
  Checksum stored = 0;
  const off_t end = size_of(file) - off_t{sizeof stored};
  if (end <= 0 || ::pread(file, &stored, sizeof stored, end) != sizeof stored ||
      stored != checksum_of(file, end)) {
    throw RigBroke("it is damaged");
  }
}

void remove_least_used(const fs::path& folder) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> saved;
  for (const std::string& name : names_in(folder)) {
    if (name.starts_with(prefix))
      saved.emplace_back(fs::last_write_time(folder / name, ignored), folder / name);
  }
  std::ranges::sort(saved, std::greater{});
  for (std::size_t index = most_kept; index < saved.size(); ++index) fs::remove(saved[index].second, ignored);
}

}  // namespace

SavedBoot::SavedBoot(const QemuSettings& settings)
    : file_(settings.image / fmt::format("{}{:016x}", prefix, fingerprint(settings))) {}

Descriptor SavedBoot::open() const {
  Descriptor file(::open(file_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return file;
  require_checksum(file.get());
  ::futimens(file.get(), nullptr);
  return file;
}

void SavedBoot::save(Monitor& monitor) const {
  std::string partial = file_.string() + ".XXXXXX";
  const Descriptor file(::mkostemp(partial.data(), O_CLOEXEC));
  if (!file) return;
  try {
    monitor.save(file.get());
    append_checksum(file.get());
    ::fchmod(file.get(), 0644);
    ::rename(partial.c_str(), file_.c_str());
  } catch (const RigBroke&) {
    ::unlink(partial.c_str());
  }
  remove_least_used(file_.parent_path());
}

void SavedBoot::discard() const {
  ::unlink(file_.c_str());
}

}  // namespace verbstorm::host
