// Replaces fdatasync and pwrite, for tests. They are steered by files in the folder that SYNC_GATE names. For
// fdatasync:
//   hold   while it exists, calls wait, and say so by making the file "held"
//   fail   the next call removes it and fails with EIO, once, as Linux does
//   erofs  the same, with EROFS
//   calls  grows by a byte as each call ends
// For pwrite:
//   stall  the next call renames it to "stalled", and waits for as long as that exists
//   full   while it exists, calls fail with ENOSPC
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace {

void append(int folder, const char* name) {
  const int file = ::openat(folder, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (::write(file, ".", 1) != 1) std::abort();
  ::close(file);
}

// The errno that the call is to fail with, or 0.
int pass_gate(const char* path) {
  const int folder = ::open(path, O_PATH | O_CLOEXEC);
  const auto held = [folder] { return ::faccessat(folder, "hold", F_OK, 0) == 0; };
  if (held()) append(folder, "held");
  while (held()) ::usleep(5000);
  int error = ::unlinkat(folder, "fail", 0) == 0 ? EIO : 0;
  if (::unlinkat(folder, "erofs", 0) == 0) error = EROFS;
  append(folder, "calls");
  ::close(folder);
  return error;
}

int pass_write_gate(const char* path) {
  const int folder = ::open(path, O_PATH | O_CLOEXEC);
  if (::renameat(folder, "stall", folder, "stalled") == 0) {
    while (::faccessat(folder, "stalled", F_OK, 0) == 0) ::usleep(5000);
  }
  const int error = ::faccessat(folder, "full", F_OK, 0) == 0 ? ENOSPC : 0;
  ::close(folder);
  return error;
}

}  // namespace

extern "C" ssize_t pwrite(int descriptor, const void* data, size_t size, off_t offset) {
  const char* gate = std::getenv("SYNC_GATE");
  if (const int error = gate != nullptr ? pass_write_gate(gate) : 0) {
    errno = error;
    return -1;
  }
  return ::syscall(SYS_pwrite64, descriptor, data, size, offset);
}

extern "C" int fdatasync(int descriptor) {
  const char* gate = std::getenv("SYNC_GATE");
  if (const int error = gate != nullptr ? pass_gate(gate) : 0) {
    errno = error;
    return -1;
  }
  return static_cast<int>(::syscall(SYS_fdatasync, descriptor));
}
