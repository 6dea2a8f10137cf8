#include "sim/targets/program/processes.hpp"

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
#include "sim/process/protocol.hpp"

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

[[noreturn]] void become(const std::vector<std::string>& command, const std::vector<std::string>& environment,
                         const RunFolder& folder, bool capture) {
  if (capture) {
    const int output = ::open(folder.output_file().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
  }
  ::execvpe(command.front().c_str(), host::c_strings(command).data(), host::c_strings(environment).data());
  folder.board().exec_error = errno;
  std::_Exit(127);
}

// False once there are no children left.
bool reap(pid_t program, pid_t server, const RunFolder& folder) {
  Board& board = folder.board();
  int status = 0;
  pid_t ended = 0;
  while ((ended = ::waitpid(-1, &status, WNOHANG)) > 0) {
    if (WIFSIGNALED(status)) record_signal(folder.path().c_str(), {0, ended, WTERMSIG(status)});
    if (ended == server) board.server_status = status;
    if (ended == server) board.server_ended = true;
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

// With a server, the program is started at SIGUSR1.
[[noreturn]] void keep(pid_t launcher, const RunFolder& folder, const std::function<void()>& become_server,
                       const std::function<void()>& become_program) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &before);
  ::signal(SIGCHLD, SIG_DFL);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  const auto start = [&](const std::function<void()>& become_it) {
    const pid_t child = ::getppid() == launcher ? ::fork() : -1;
    if (child == 0) {
      ::sigprocmask(SIG_SETMASK, &before, nullptr);
      become_it();
    }
    if (child < 0) folder.board().exec_error = errno;
    return child;
  };
  const pid_t server = become_server ? start(become_server) : 0;
  pid_t program = become_server ? 0 : start(become_program);

  sigset_t awaited;
  ::sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGTERM, SIGUSR1}) ::sigaddset(&awaited, signal);
  for (int signal = 0; signal != SIGTERM && reap(program, server, folder);) {
    signal = ::sigwaitinfo(&awaited, nullptr);
    if (signal == SIGUSR1 && program == 0) program = start(become_program);
  }
  kill_descendants();
  std::error_code ignored;
  if (::getppid() != launcher) std::filesystem::remove_all(folder.path(), ignored);
  std::_Exit(0);
}

}  // namespace

RunFolder::RunFolder(const Launch& launch) {
  // In the guest, the host's TMPDIR may be read-only.
  // A simulated run is so short that a disk's bookkeeping shows.
  const char* const given = std::getenv("TMPDIR");
  for (const char* parent : {given, launch.simulated() ? "/dev/shm" : nullptr, "/tmp", "/dev/shm"}) {
    if (parent == nullptr || *parent != '/' || !path_.empty()) continue;
    std::string name = fmt::format("{}/verbstorm-exec-XXXXXX", parent);
    if (::mkdtemp(name.data()) != nullptr) path_ = name;
  }
  if (path_.empty()) host::fail_to("make a temporary folder");
  std::string lines;
  for (const faults::Fault& fault : launch.faults) lines += to_string(fault) + '\n';
  try {
    write_file(faults_file(path_), lines);
    board_ = map_board(path_);
  } catch (const Failure&) {
    std::filesystem::remove_all(path_);
    throw;
  }
  board_->start = launch.simulated() ? Duration(process::monotonic_start_ns)
                                     : std::chrono::steady_clock::now().time_since_epoch();
  board_->visits_per_point = launch.visits_per_point;
  board_->keeps_origins = launch.usual_leftovers || launch.visits_per_point > 0;
  launch.aim.copy(board_->aim.data(), board_->aim.size() - 1);
  if (!launch.debugged) return;
  launch.debugged->process.copy(board_->debugged.data(), board_->debugged.size() - 1);
  board_->debugged_until = launch.debugged->time;
}

JournalContents RunFolder::journal_of(const ProcessRecord& slot) const {
  const std::filesystem::path file =
      journal_file(path_, static_cast<std::size_t>(&slot - board_->slots.data()));
  return read_journal(std::filesystem::exists(file) ? read_file(file) : "");
}

RunFolder::~RunFolder() {
  unmap_board(board_);
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

ProcessTree::ProcessTree(const Launch& launch, const RunFolder& folder) {
  const std::vector<std::string> environment = environment_for(launch, folder.path());
  const auto to_become = [&](const std::vector<std::string>& command) -> std::function<void()> {
    return [&, command] { become(command, environment, folder, launch.capture_output); };
  };
  const auto become_server = launch.server.empty() ? nullptr : to_become(server_command(launch));
  const auto become_program = to_become(program_command(launch));
  int pipe[2];
  host::checked(::pipe2(pipe, O_CLOEXEC), "make a pipe");
  const host::Descriptor keepers_end(pipe[1]);
  ended_ = pipe[0];
  const pid_t launcher = ::getpid();
  keeper_ = host::checked(::fork(), "start the program");
  if (keeper_ == 0) keep(launcher, folder, become_server, become_program);
}

void ProcessTree::start_client() const {
  ::kill(keeper_, SIGUSR1);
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
