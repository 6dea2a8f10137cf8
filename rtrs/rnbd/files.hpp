#pragma once

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "rtrs/runtime/descriptor.hpp"

namespace rtrs::rnbd {

// Everything that the server asks of the file system: Linux's calls, with their own results and errno.
class Files {
 public:
  virtual ~Files() = default;

  virtual int open(const char* path, int flags) { return ::open(path, flags); }
  virtual int openat2(int folder, const char* path, open_how how) {
    return static_cast<int>(::syscall(SYS_openat2, folder, path, &how, sizeof how));
  }
  virtual int close(int file) { return ::close(file); }
  virtual int fcntl(int file, int command, int argument) { return ::fcntl(file, command, argument); }
  virtual int fstat(int file, struct stat* status) { return ::fstat(file, status); }
  virtual int fstatfs(int file, struct statfs* system) { return ::fstatfs(file, system); }
  virtual ssize_t pread(int file, void* data, size_t size, off_t at) { return ::pread(file, data, size, at); }
  virtual ssize_t pread_nowait(int file, iovec part, off_t at) {
    return ::preadv2(file, &part, 1, at, RWF_NOWAIT);
  }
  virtual ssize_t pwrite(int file, const void* data, size_t size, off_t at) {
    return ::pwrite(file, data, size, at);
  }
  virtual int fallocate(int file, int mode, off_t at, off_t size) {
    return ::fallocate(file, mode, at, size);
  }
  virtual int fdatasync(int file) { return ::fdatasync(file); }
};

// The machine's own, unless replaced.
Files& files();
// Only while no server exists. Null restores the machine's.
void set_files(Files* replacement);

int close_file(int file);
using File = rt::BasicDescriptor<close_file>;

}  // namespace rtrs::rnbd
