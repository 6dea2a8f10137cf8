#include "tools/rtrs-blk/local_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "sim/core/failure.hpp"
#include "tools/rtrs-blk/stop.hpp"

namespace verbstorm::blk {
namespace {

mode_t kind_of(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

}  // namespace

LocalFile::LocalFile(const std::string& name, Use use) : name_(name), owned_(!name.empty() && name != "-") {
  const bool input = use == Use::input;
  if (!owned_) {
    name_ = input ? "standard input" : "standard output";
    descriptor_ = input ? STDIN_FILENO : STDOUT_FILENO;
    if (name.empty() && ::isatty(descriptor_) != 0) {
      throw BadInput(name_ + " is a terminal: name a FILE, or \"-\" to use the terminal all the same");
    }
    return;
  }
  descriptor_ = ::open(name.c_str(), (input ? O_RDONLY : O_WRONLY | O_CREAT) | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw BadInput(fmt::format("cannot open {}: {}", name, std::strerror(errno)));
  if (kind_of(descriptor_) == S_IFDIR) {
    ::close(descriptor_);
    throw BadInput(name + " is a folder");
  }
  must_truncate_ = !input && kind_of(descriptor_) == S_IFREG;
}

LocalFile::~LocalFile() {
  if (owned_) ::close(descriptor_);
}

std::optional<std::uint64_t> LocalFile::remaining() const {
  if (const mode_t kind = kind_of(descriptor_); kind != S_IFREG && kind != S_IFBLK) return std::nullopt;
  const off_t here = ::lseek(descriptor_, 0, SEEK_CUR);
  const off_t end = ::lseek(descriptor_, 0, SEEK_END);
  if (here < 0 || end < 0) return std::nullopt;
  if (::lseek(descriptor_, here, SEEK_SET) < 0) fail_to("read");
  return static_cast<std::uint64_t>(std::max<off_t>(end - here, 0));
}

std::size_t LocalFile::read(std::span<std::byte> bytes) {
  std::size_t filled = 0;
  while (filled < bytes.size() && wait_until_readable(descriptor_)) {
    const ssize_t count = ::read(descriptor_, bytes.data() + filled, bytes.size() - filled);
    if (count == 0) break;
    if (count > 0) filled += static_cast<std::size_t>(count);
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_to("read");
  }
  return filled;
}

void LocalFile::write(std::span<const std::byte> bytes) {
  truncate_once();
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to("write");
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void LocalFile::finish() {
  truncate_once();
  // Pipes and terminals cannot be synced, and say so with either. From a disk, EROFS means that it has
  // failed.
  const mode_t kind = kind_of(descriptor_);
  const bool on_disk = kind == S_IFREG || kind == S_IFBLK;
  if (::fdatasync(descriptor_) < 0 && errno != EINVAL && (errno != EROFS || on_disk)) fail_to("write");
}

void LocalFile::truncate_once() {
  if (std::exchange(must_truncate_, false) && ::ftruncate(descriptor_, 0) < 0) fail_to("write");
}

void LocalFile::fail_to(const char* action) const {
  throw RigBroke(fmt::format("cannot {} {}: {}", action, name_, std::strerror(errno)));
}

}  // namespace verbstorm::blk
