// Replaces fdatasync, for tests. It is steered by files in the folder that SYNC_GATE names:
//   hold   while it exists, calls wait, and say so by making the file "held"
//   fail   the next call removes it and fails with EIO, once, as Linux does
//   calls  grows by a byte as each call ends
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace {

void append(int folder, const char* name) {
  const int file = ::openat(folder, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (::write(file, ".", 1) != 1) std::abort();
  ::close(file);
}

// True if the call is to fail.
bool pass_gate(const char* path) {
  const int folder = ::open(path, O_PATH | O_CLOEXEC);
  const auto held = [folder] { return ::faccessat(folder, "hold", F_OK, 0) == 0; };
  if (held()) append(folder, "held");
  while (held()) ::usleep(5000);
  const bool fail = ::unlinkat(folder, "fail", 0) == 0;
  append(folder, "calls");
  ::close(folder);
  return fail;
}

}  // namespace

extern "C" int fdatasync(int descriptor) {
  const char* gate = std::getenv("SYNC_GATE");
  if (gate != nullptr && pass_gate(gate)) {
    errno = EIO;
    return -1;
  }
  return static_cast<int>(::syscall(SYS_fdatasync, descriptor));
}
