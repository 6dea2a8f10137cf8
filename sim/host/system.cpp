#include "sim/host/system.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "sim/core/failure.hpp"

namespace verbstorm::host {

void fail_to(const std::string& action) {
  const int error = errno;
  throw RigBroke("cannot " + action + ": " + std::strerror(error));
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd room{descriptor, POLLOUT, 0};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::string read_all(int descriptor) {
  std::string contents;
  std::array<char, 16384> block;
  for (;;) {
    const ssize_t size = ::pread(descriptor, block.data(), block.size(), static_cast<off_t>(contents.size()));
    if (size <= 0) return contents;
    contents.append(block.data(), static_cast<std::size_t>(size));
  }
}

std::string read_setting(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string value = file ? read_all(file.get()) : "";
  if (value.ends_with('\n')) value.pop_back();
  return value;
}

bool write_setting(const std::filesystem::path& path, std::string_view value) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return file && write_all(file.get(), value);
}

Descriptor memory_file(std::string_view contents) {
  Descriptor file(checked(::memfd_create("verbstorm", MFD_CLOEXEC), "make a file in memory"));
  if (!write_all(file.get(), contents)) fail_to("fill a file in memory");
  return file;
}

std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::string kernel_release() {
  return read_setting("/proc/sys/kernel/osrelease");
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace verbstorm::host
