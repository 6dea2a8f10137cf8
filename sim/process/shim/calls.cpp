// Which system calls a thread makes by itself: those that neither wait nor show it the host's time, network
// or process ids. All others go to the supervisor, which refuses what it does not know.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "sim/process/shim/shim.hpp"

namespace verbstorm::process::shim {
namespace {

constexpr int dispatched = 2;  // SYS_USER_DISPATCH, which glibc's headers lack.
// A thread that makes this many calls with no visit may be waiting for a file to appear.
constexpr std::uint32_t most_local_calls = 4096;

enum class Route : std::uint8_t {
  supervisor,
  local,
  memory,      // Local, and not counted: how many there are can depend on addresses.
  descriptor,  // To the supervisor, with the facts of its first argument.
  transfer,    // The same, unless that is a file on a disk.
  path,        // Local, unless the first argument names one of the simulated machine's files,
  path_at,     // or the second.
};

Route route_of(Word number) {
  // clang-format off
  switch (number) {
    case SYS_mmap: case SYS_munmap: case SYS_mprotect: case SYS_mremap: case SYS_brk: case SYS_madvise:
    case SYS_msync: case SYS_mincore: case SYS_mlock: case SYS_mlock2: case SYS_munlock: case SYS_mlockall:
    case SYS_munlockall: case SYS_mbind: case SYS_get_mempolicy: case SYS_set_mempolicy: case SYS_move_pages:
    case SYS_membarrier: case SYS_pkey_alloc: case SYS_pkey_free: case SYS_pkey_mprotect:
      return Route::memory;
    case SYS_lseek: case SYS_pread64: case SYS_pwrite64: case SYS_preadv: case SYS_pwritev: case SYS_getdents:
    case SYS_getdents64: case SYS_getcwd: case SYS_chdir: case SYS_fchdir: case SYS_mkdir: case SYS_mkdirat:
    case SYS_rmdir: case SYS_unlink: case SYS_unlinkat: case SYS_rename: case SYS_renameat: case SYS_renameat2:
    case SYS_link: case SYS_linkat: case SYS_symlink: case SYS_symlinkat: case SYS_chmod: case SYS_fchmod:
    case SYS_fchmodat: case SYS_chown: case SYS_fchown: case SYS_lchown: case SYS_fchownat: case SYS_umask:
    case SYS_truncate: case SYS_ftruncate: case SYS_fallocate: case SYS_fsync: case SYS_fdatasync: case SYS_sync:
    case SYS_syncfs: case SYS_sync_file_range: case SYS_fadvise64: case SYS_readahead: case SYS_statfs:
    case SYS_fstatfs: case SYS_utime: case SYS_utimes: case SYS_utimensat: case SYS_mknod: case SYS_mknodat:
    case SYS_creat: case SYS_getxattr: case SYS_lgetxattr: case SYS_fgetxattr: case SYS_listxattr:
    case SYS_llistxattr: case SYS_flistxattr: case SYS_setxattr: case SYS_lsetxattr: case SYS_fsetxattr:
    case SYS_copy_file_range: case SYS_memfd_create: case SYS_pipe: case SYS_pipe2: case SYS_dup:
    case SYS_eventfd: case SYS_eventfd2: case SYS_signalfd: case SYS_signalfd4: case SYS_epoll_create:
    case SYS_epoll_create1: case SYS_socketpair: case SYS_shmget: case SYS_shmat: case SYS_shmdt: case SYS_shmctl:
    case SYS_getuid: case SYS_geteuid: case SYS_getgid: case SYS_getegid: case SYS_getresuid: case SYS_getresgid:
    case SYS_getgroups: case SYS_capget: case SYS_getrlimit: case SYS_setrlimit:
    case SYS_getpriority: case SYS_setpriority: case SYS_ioprio_get: case SYS_ioprio_set: case SYS_uname:
    case SYS_sysinfo: case SYS_arch_prctl: case SYS_personality: case SYS_set_robust_list: case SYS_rseq:
    case SYS_get_robust_list: case SYS_rt_sigpending: case SYS_sched_get_priority_max:
    case SYS_sched_get_priority_min:
      return Route::local;
    case SYS_read: case SYS_readv: case SYS_write: case SYS_writev: case SYS_close: case SYS_fstat:
    case SYS_sendfile:
      return Route::transfer;
    case SYS_ioctl: case SYS_bind: case SYS_listen: case SYS_connect: case SYS_accept: case SYS_accept4:
    case SYS_shutdown: case SYS_getsockname: case SYS_getpeername: case SYS_getsockopt: case SYS_setsockopt:
    case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg: case SYS_recvfrom: case SYS_recvmsg:
    case SYS_timerfd_settime: case SYS_timerfd_gettime:
      return Route::descriptor;
    case SYS_open: case SYS_stat: case SYS_lstat: case SYS_access: case SYS_readlink:
      return Route::path;
    case SYS_openat: case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_faccessat2:
    case SYS_readlinkat:
      return Route::path_at;
    default:
      return Route::supervisor;
  }
  // clang-format on
}

bool begins_with(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
  return *prefix == '\0';
}

bool may_be_simulated(const char* path) {
  if (path == nullptr) return false;
  if (begins_with(path, "/proc/")) {
    return begins_with(path + 6, "net/") || begins_with(path + 6, "self/task/") ||
           (path[6] >= '1' && path[6] <= '9');
  }
  return begins_with(path, "/sys/class/") || begins_with(path, "/dev/infiniband");
}

// A descriptor that is not open counts too: the real kernel has the answer for that.
bool is_local_file(Word descriptor) {
  struct stat status;  // NOLINT(cppcoreguidelines-pro-type-member-init): clearing it would call libc.
  if (kernel(SYS_fstat, descriptor, &status) != 0) return true;
  const bool is_random = status.st_rdev == makedev(1, 8) || status.st_rdev == makedev(1, 9);
  const mode_t mode = status.st_mode;
  return S_ISREG(mode) || S_ISDIR(mode) || S_ISBLK(mode) || (S_ISCHR(mode) && !is_random);
}

// Opening a named pipe waits for the other end.
bool opens_pipe(const SystemCall& call, Word folder, Word path) {
  if (call.number != SYS_open && call.number != SYS_openat) return false;
  struct stat status;  // NOLINT(cppcoreguidelines-pro-type-member-init): clearing it would call libc.
  return kernel(SYS_newfstatat, folder, path, &status, 0) == 0 && S_ISFIFO(status.st_mode);
}

bool is_local(const SystemCall& call, FileFacts& file) {
  switch (route_of(call.number)) {
    case Route::memory:
      return true;
    case Route::local:
      break;
    case Route::transfer:
      if (is_local_file(call.args[0])) break;
      describe(call.args[0], file);
      return false;
    case Route::descriptor:
      describe(call.args[0], file);
      return false;
    case Route::path:
      if (may_be_simulated(pointer<char>(call.args[0])) || opens_pipe(call, AT_FDCWD, call.args[0]))
        return false;
      break;
    case Route::path_at:
      if (call.number == SYS_newfstatat && call.args[1] != 0 && *pointer<char>(call.args[1]) == '\0') {
        describe(call.args[0], file);
        return file.mode != S_IFIFO;
      }
      if (may_be_simulated(pointer<char>(call.args[1])) || opens_pipe(call, call.args[0], call.args[1]))
        return false;
      break;
    case Route::supervisor:
      if (call.number == SYS_prlimit64 && call.args[0] == 0) break;
      if (call.number == SYS_prctl && (call.args[0] == PR_GET_NAME || call.args[0] == PR_SET_NAME)) break;
      if (call.number != SYS_fcntl || call.args[1] == F_SETLKW || call.args[1] == F_OFD_SETLKW) return false;
  }
  ++self.local_calls;
  return true;
}

Word answer(const SystemCall& call, ucontext_t& context) {
  switch (call.number) {
    case SYS_rt_sigreturn:
      context.uc_mcontext.gregs[REG_RIP] = word(verbstorm_gate_sigreturn);
      return call.number;
    case SYS_rt_sigaction:
      return change_action(call);
    case SYS_rt_sigprocmask:
      return change_mask(call, context);
    case SYS_sigaltstack: {
      const Word result = verbstorm_gate(&call);
      if (result == 0 && call.args[0] != 0) context.uc_stack = *pointer<stack_t>(call.args[0]);
      return result;  // The way back from this handler would have put the old stack back.
    }
    case SYS_getpid:
      return self.mailbox->pid;
    case SYS_gettid:
      return self.mailbox->tid;
    case SYS_process_vm_readv:  // By which the checks read what may be unmapped.
      if (static_cast<int>(call.args[0]) != self.mailbox->pid) break;
      return kernel(call.number, self.mailbox->real_tid, call.args[1], call.args[2], call.args[3],
                    call.args[4], call.args[5]);
    case SYS_clock_gettime:
    case SYS_clock_getres:
    case SYS_gettimeofday:
    case SYS_time:
      return tell_time(call);
    default:
      break;
  }
  if (self.local_calls >= most_local_calls) visit(Request::idle, {}, context);
  if (!is_local(call, self.mailbox->file)) return visit(Request::system_call, call, context);
  ++self.mailbox->local_calls;
  return verbstorm_gate(&call);
}

}  // namespace

void on_system_call(int /*signal*/, siginfo_t* details, void* context) {
  if (details->si_code != dispatched) return;
  auto& program = *static_cast<ucontext_t*>(context);
  greg_t* registers = program.uc_mcontext.gregs;
  const SystemCall call{registers[REG_RAX],
                        {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], registers[REG_R10],
                         registers[REG_R8], registers[REG_R9]}};
  self.inside = true;
  registers[REG_RAX] = self.unwinding ? verbstorm_gate(&call) : answer(call, program);
  self.inside = self.unwinding;
}

}  // namespace verbstorm::process::shim

// See sim/core/own_call.hpp.
extern "C" [[gnu::visibility("default")]] std::int64_t verbstorm_untrapped_call(
    std::int64_t number, std::int64_t first, std::int64_t second, std::int64_t third, std::int64_t fourth) {
  return verbstorm::process::shim::kernel(number, first, second, third, fourth);
}
