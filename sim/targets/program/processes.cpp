#include "sim/targets/program/processes.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "sim/core/files.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::exec {
namespace {

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  const std::filesystem::path tasks = fmt::format("/proc/{}/task", parent);
  if (std::filesystem::exists("/proc/thread-self/children")) {
    for (const std::string& task : host::names_in(tasks)) {
      std::istringstream list(host::read_setting(tasks / task / "children"));
      for (pid_t child = 0; list >> child;) children.push_back(child);
    }
    return children;
  }
  for (const std::string& entry : host::names_in("/proc")) {
    if (entry.find_first_not_of("0123456789") != std::string::npos) continue;
    const std::string status = host::read_setting("/proc/" + entry + "/status");
    if (status.find(fmt::format("\nPPid:\t{}\n", parent)) != std::string::npos)
      children.push_back(std::stoi(entry));
  }
  return children;
}

void prepend_to_variable(const char* variable, const std::string& value) {
  const char* old = std::getenv(variable);
  ::setenv(variable, (old != nullptr && *old != '\0' ? value + ":" + old : value).c_str(), 1);
}

std::filesystem::path preload_library(const RunFolder& folder) {
  std::filesystem::path library = library_folder() / preload_name;
  if (!std::filesystem::exists(library))
    throw RigBroke(library.string() + " is missing from this installation");
  if (library.string().find_first_of(" :") == std::string::npos) return library;
  // LD_PRELOAD has no way to quote these.
  std::filesystem::create_symlink(library, folder.path() / preload_name);
  return folder.path() / preload_name;
}

void set_environment(const RunFolder& folder, const std::filesystem::path& library) {
  ::setenv(folder_variable, folder.path().c_str(), 1);
  prepend_to_variable("LD_PRELOAD", library);
  // AddressSanitizer's runtime refuses to come second, though nothing that it needs is taken from it.
  prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  // In a sanitized build of the bench, the preload library needs that runtime in every process.
  for (const char* symbol : {"__asan_init", "__tsan_init"}) {
    Dl_info runtime{};
    const void* address = ::dlsym(RTLD_DEFAULT, symbol);
    if (address == nullptr || ::dladdr(address, &runtime) == 0) continue;
    prepend_to_variable("LD_PRELOAD", runtime.dli_fname);
    prepend_to_variable("ASAN_OPTIONS", "detect_leaks=0");
  }
}

[[noreturn]] void become_program(const std::vector<std::string>& command, const RunFolder& folder,
                                 const std::filesystem::path& library, bool capture) {
  set_environment(folder, library);
  if (capture) {
    const int output = ::open(folder.output_file().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
  }
  ::execvp(command.front().c_str(), host::c_strings(command).data());
  folder.board().exec_error = errno;
  std::_Exit(127);
}

// False once there are no children left.
bool reap(pid_t program, const RunFolder& folder) {
  Board& board = folder.board();
  int status = 0;
  pid_t ended = 0;
  while ((ended = ::waitpid(-1, &status, WNOHANG)) > 0) {
    if (WIFSIGNALED(status)) record_signal(folder.path().c_str(), {0, ended, WTERMSIG(status)});
    if (ended != program) continue;
    board.wait_status = status;
    board.program_ended = true;
  }
  return ended == 0;
}

// The children of each one killed come to the keeper in their turn.
void kill_descendants() {
  do {
    for (const pid_t child : children_of(::getpid())) ::kill(child, SIGKILL);
  } while (::wait(nullptr) > 0);
}

template <typename Start>
[[noreturn]] void keep(pid_t launcher, const RunFolder& folder, Start start_program) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &before);
  ::signal(SIGCHLD, SIG_DFL);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  const pid_t program = ::getppid() == launcher ? ::fork() : -1;
  if (program == 0) {
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
    start_program();
  }
  if (program < 0) folder.board().exec_error = errno;

  sigset_t awaited;
  ::sigemptyset(&awaited);
  ::sigaddset(&awaited, SIGCHLD);
  ::sigaddset(&awaited, SIGTERM);
  bool interrupted = false;
  while (!interrupted && reap(program, folder)) interrupted = ::sigwaitinfo(&awaited, nullptr) == SIGTERM;
  kill_descendants();
  std::error_code ignored;
  if (::getppid() != launcher) std::filesystem::remove_all(folder.path(), ignored);
  std::_Exit(0);
}

}  // namespace

RunFolder::RunFolder(std::span<const faults::Fault> faults, std::uint32_t visits_per_point) {
  // In the guest, the host's TMPDIR may be read-only.
  for (const char* parent : {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/dev/shm"}) {
    if (parent == nullptr || *parent != '/' || !path_.empty()) continue;
    std::string name = fmt::format("{}/verbstorm-exec-XXXXXX", parent);
    if (::mkdtemp(name.data()) != nullptr) path_ = name;
  }
  if (path_.empty()) host::fail_to("make a temporary folder");
  std::string lines;
  for (const faults::Fault& fault : faults) lines += to_string(fault) + '\n';
  try {
    write_file(faults_file(path_), lines);
    board_ = map_board(path_);
  } catch (const Failure&) {
    std::filesystem::remove_all(path_);
    throw;
  }
  board_->start = std::chrono::steady_clock::now().time_since_epoch();
  board_->visits_per_point = visits_per_point;
}

RunFolder::~RunFolder() {
  unmap_board(board_);
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

ProcessTree::ProcessTree(const std::vector<std::string>& command, const RunFolder& folder, bool capture) {
  const std::filesystem::path library = preload_library(folder);
  int pipe[2];
  host::checked(::pipe2(pipe, O_CLOEXEC), "make a pipe");
  const host::Descriptor keepers_end(pipe[1]);
  ended_ = pipe[0];
  const pid_t launcher = ::getpid();
  keeper_ = host::checked(::fork(), "start the program");
  if (keeper_ == 0) keep(launcher, folder, [&] { become_program(command, folder, library, capture); });
}

ProcessTree::~ProcessTree() {
  ::kill(keeper_, SIGTERM);
  while (::waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) {
  }
  ::close(ended_);
}

bool ProcessTree::await_end(Duration limit) {
  pollfd end{ended_, POLLIN, 0};
  return ::poll(&end, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count())) > 0;
}

std::vector<pid_t> ProcessTree::members() const {
  std::vector<pid_t> all = children_of(keeper_);
  for (std::size_t index = 0; index < all.size(); ++index) {
    for (const pid_t child : children_of(all[index])) all.push_back(child);
  }
  return all;
}

bool is_running(pid_t process) {
  const std::string status = host::read_setting(fmt::format("/proc/{}/status", process));
  const bool zombie =
      status.find("\nState:\tZ") != std::string::npos && status.find("\nThreads:\t1\n") != std::string::npos;
  return !status.empty() && !zombie;
}

bool escapes_interception(pid_t process) {
  const std::filesystem::path own = fmt::format("/proc/{}", process);
  const auto has_device = [&] {
    return std::ranges::any_of(host::names_in(own / "fd"), [&](const std::string& descriptor) {
      std::error_code gone;
      return std::filesystem::read_symlink(own / "fd" / descriptor, gone)
          .string()
          .starts_with("/dev/infiniband/");
    });
  };
  if (!has_device()) return false;
  // In the middle of an exec the map is nearly empty, but by its end the device is closed.
  const std::string map = host::read_setting(own / "maps");
  return map.find("[stack]") != std::string::npos && map.find(preload_name) == std::string::npos &&
         has_device();
}

}  // namespace verbstorm::exec
