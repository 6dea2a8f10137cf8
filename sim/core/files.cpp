#include "sim/core/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>

#include "sim/core/failure.hpp"

namespace verbstorm {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_write(const fs::path& path, int error) {
  const std::string message =
      fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO) throw RigBroke(message);
  throw BadInput(message);
}

// Closes the descriptor, and returns 0 or an errno. Some file systems admit a full disk only on close.
int write_and_close(int descriptor, std::string_view contents) {
  int error = 0;
  while (!contents.empty() && error == 0) {
    const ssize_t written = ::write(descriptor, contents.data(), contents.size());
    if (written >= 0) {
      contents.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  if (::close(descriptor) != 0 && error == 0 && errno != EINTR) error = errno;
  return error;
}

// Returns the descriptor, or -1 with errno set.
int create_temporary(const fs::path& folder, fs::path& name) {
  static std::atomic<unsigned> counter{0};
  int descriptor = -1;
  do {
    name = folder / fmt::format(".verbstorm-{}-{}.tmp", ::getpid(), counter++);
    descriptor = ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  return descriptor;
}

// A device, a pipe or one of the process's own descriptors cannot be replaced, only written to.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return path == "/dev/stdout" || path == "/dev/stderr" || path.parent_path() == "/dev/fd" ||
         fs::is_other(path, ignored);
}

}  // namespace

std::string read_file(const fs::path& path) {
  const auto refusal = [&](const std::string& cause) {
    return BadInput(fmt::format("cannot read {}: {}", path.string(), cause));
  };
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw refusal(std::generic_category().message(errno));
  constexpr std::size_t largest = std::size_t{1} << 30;  // A device may have no end.
  std::string contents;
  std::array<char, 16384> block;
  ssize_t count = 0;
  do {
    count = ::read(descriptor, block.data(), block.size());
    if (count > 0) contents.append(block.data(), static_cast<std::size_t>(count));
  } while ((count > 0 && contents.size() < largest) || (count < 0 && errno == EINTR));
  const int error = errno;
  ::close(descriptor);
  if (count < 0) throw refusal(std::generic_category().message(error));
  if (count > 0) throw refusal("it is larger than 1 GiB");
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  if (is_stream(path)) {
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (const int error = descriptor < 0 ? errno : write_and_close(descriptor, contents)) {
      refuse_write(path, error);
    }
    return;
  }
  std::error_code failure;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, failure), failure);  // Links stay links.
  if (!failure) fs::create_directories(target.parent_path(), failure);
  if (failure) refuse_write(path, failure.value());
  fs::path temporary;
  const int descriptor = create_temporary(target.parent_path(), temporary);
  if (descriptor < 0) refuse_write(path, errno);
  int error = write_and_close(descriptor, contents);
  if (error == 0 && ::rename(temporary.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) {
    ::unlink(temporary.c_str());
    refuse_write(path, error);
  }
}

void require_writable(const fs::path& folder) {
  std::error_code ignored;
  fs::path existing = fs::absolute(folder.empty() ? "." : folder, ignored);
  while (existing.has_relative_path() && !fs::exists(fs::symlink_status(existing, ignored))) {
    existing = existing.parent_path();
  }
  // access() says yes to root on file systems that then refuse, so really try.
  fs::path probe;
  const int descriptor = create_temporary(existing, probe);
  if (descriptor < 0) refuse_write(folder, errno);
  const int error = write_and_close(descriptor, "\n");
  ::unlink(probe.c_str());
  if (error != 0) refuse_write(folder, error);
}

fs::path own_program() {
  std::error_code failure;
  fs::path program = fs::read_symlink("/proc/self/exe", failure);
  if (failure) throw RigBroke(fmt::format("cannot read /proc/self/exe: {}", failure.message()));
  return program;
}

fs::path library_folder() {
  return own_program().parent_path().parent_path() / "lib/verbstorm";
}

fs::path data_folder() {
  return own_program().parent_path().parent_path() / "share/verbstorm";
}

}  // namespace verbstorm
