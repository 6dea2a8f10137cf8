#include "sim/targets/kernel/runner/supervisor.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "sim/core/units.hpp"
#include "sim/host/system.hpp"
#include "sim/targets/kernel/frames.hpp"

namespace verbstorm::kernel {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto between_looks = 50ms;
// As the modules see time.
constexpr Duration module_patience = 120s;
constexpr Duration before_relenting = 50s;
// The CM asks 16 times, about 4.5 s apart, and no wrapper shortens that.
constexpr Duration peer_patience = 100s;
constexpr Duration least_patience = 12s;
constexpr Duration before_hurrying = 400ms;
// For what keeps the guest busy and never ends.
constexpr Duration longest_work = 240s;

// Of the least idle processor: while one works, the guest is not idle.
std::vector<Duration> idle_times() {
  std::vector<Duration> times;
  std::ifstream counters("/proc/stat");
  for (std::string line; std::getline(counters, line) && line.starts_with("cpu");) {
    std::istringstream words(line);
    std::string name;
    std::int64_t busy = 0;
    std::int64_t idle = 0;
    std::int64_t awaiting_io = 0;
    words >> name >> busy >> busy >> busy >> idle >> awaiting_io;
    if (name != "cpu") times.emplace_back((idle + awaiting_io) * 10ms);
  }
  return times;
}

std::vector<std::string> last_lines(const std::string& text) {
  constexpr std::size_t most = 4;
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (!trim(line).empty()) lines.push_back(line);
  }
  lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(std::min(lines.size(), most)));
  return lines;
}

struct WaitingTask {
  std::string id;
  std::string name;
  std::vector<std::string> frames;
  std::string waits_in;  // The innermost function of a module under test.
  bool killable = false;
  bool of_the_step = false;

  // The step's own task mostly waits for another, and a thread that can be woken mostly waits for work.
  [[nodiscard]] auto rank() const {
    return std::tuple(waits_in.empty(), killable && !of_the_step, of_the_step, killable, waits_in);
  }
};

WaitingTask examine(const std::filesystem::path& folder, pid_t group,
                    const std::vector<std::string>& modules) {
  WaitingTask task{folder.filename(), host::read_setting(folder / "comm")};
  const std::string facts = host::read_setting(folder / "stat");
  char state = 0;
  pid_t parent = 0;
  pid_t own_group = 0;
  std::istringstream(facts.substr(facts.rfind(')') + 1)) >> state >> parent >> own_group;
  task.killable = state != 'D';
  task.of_the_step = own_group == group && group != 0;
  std::ifstream stack(folder / "stack");
  for (std::string line; std::getline(stack, line);) {
    task.frames.push_back(line.substr(line.find(' ') + 1));
    const std::optional<Symbol> symbol = parse_symbol(task.frames.back());
    if (task.waits_in.empty() && symbol && std::ranges::count(modules, symbol->module) != 0)
      task.waits_in = symbol->function();
  }
  return task;
}

}  // namespace

class Supervisor::Patience {
 public:
  explicit Patience(Supervisor& owner, Duration limit = never) : owner_(owner), limit_(limit) {}

  bool is_over() {
    if (Clock::now() - looked_ < between_looks) return false;
    const Duration passed = Clock::now() - std::exchange(looked_, Clock::now());
    const std::vector<Duration> now = idle_times();
    Duration idle = idle_before_.empty() ? Duration{} : passed;
    for (std::size_t at = 0; at < idle_before_.size(); ++at)
      idle = std::min(idle, now[at] - idle_before_[at]);
    idle_before_ = now;

    const Control::Counts counts = owner_.control_.counts();
    if (counts.held > 0 || owner_.outside_.in_timed_outage()) return false;
    waited_ += idle;
    worked_ += passed - idle;
    if (waited_ >= limit_) return true;
    const Duration whole = std::max(module_patience / owner_.time_scale_, least_patience);
    if (counts.harmful > 0 && counts.awaiting_peer == 0 && waited_ >= hurried_at_ + before_hurrying) {
      // While a step may fail, an early timeout costs nothing. Later, a wait may be for delayed work.
      if (!owner_.relented_ || waited_ >= whole / 2) owner_.control_.tell("expire");
      owner_.control_.tell("shake");
      hurried_at_ = waited_;
    }
    if (counts.fired > 0 && !owner_.relented_ && waited_ + worked_ >= before_relenting / owner_.time_scale_) {
      owner_.relent();
      waited_ = hurried_at_ = {};
    }
    if (counts.awaiting_peer > 0) awaited_peer_ = std::min(awaited_peer_ + idle, peer_patience);
    return waited_ >= whole + awaited_peer_ || worked_ >= longest_work;
  }

 private:
  Supervisor& owner_;
  Duration limit_;
  Clock::time_point looked_ = Clock::now();
  std::vector<Duration> idle_before_;
  Duration waited_{};
  Duration worked_{};
  Duration hurried_at_{};
  Duration awaited_peer_{};
};

Supervisor::Supervisor(const Control& control, Outside& outside, std::vector<std::string> modules,
                       int time_scale)
    : control_(control), outside_(outside), modules_(std::move(modules)), time_scale_(time_scale) {}

Supervisor::Ending Supervisor::run(const std::string& step, const std::function<int()>& body) {
  const host::Descriptor output = host::memory_file();
  const std::string naming = "step " + step;
  const pid_t child = host::checked(::fork(), "start a command");
  if (child == 0) {
    ::setsid();
    ::close(STDIN_FILENO);
    ::open("/dev/null", O_RDONLY);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(output.get(), stream);
    control_.tell(naming);
    ::_exit(body());
  }
  const host::Descriptor handle(
      static_cast<int>(host::checked(::syscall(SYS_pidfd_open, child, 0), "watch a command")));
  pollfd ended{handle.get(), POLLIN, 0};
  for (Patience patience(*this); ::poll(&ended, 1, 2 * between_looks.count()) <= 0;) {
    if (patience.is_over()) report_waiters("hang", fmt::format("the step {} does not finish", step), child);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return {host::shell_status(status), last_lines(host::read_all(output.get()))};
}

Supervisor::Ending Supervisor::run_command(const std::string& step, const std::string& command) {
  if (command.empty()) return {};
  const std::string script = fmt::format("export VERBSTORM_STEP={}; {}", step, command);
  return run(step, [&] { return ::execl("/bin/sh", "sh", "-ec", script.c_str(), nullptr); });
}

bool Supervisor::await(const std::function<bool()>& done) {
  return await_with(Patience(*this), done);
}

bool Supervisor::await_briefly(Duration limit, const std::function<bool()>& done) {
  return await_with(Patience(*this, limit / time_scale_), done);
}

bool Supervisor::await_with(Patience patience, const std::function<bool()>& done) {
  for (Duration pause = 10ms; !done(); pause = std::min<Duration>(2 * pause, 300ms)) {
    if (patience.is_over()) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void Supervisor::relent() {
  relented_ = true;
  control_.tell("disarm");
  outside_.heal();
}

void Supervisor::report_waiters(const std::string& kind, const std::string& what, pid_t group) const {
  std::vector<WaitingTask> tasks;
  for (const std::string& process : host::names_in("/proc")) {
    if (std::isdigit(process[0]) == 0) continue;
    for (const std::string& thread : host::names_in("/proc/" + process + "/task")) {
      WaitingTask task = examine(fmt::format("/proc/{}/task/{}", process, thread), group, modules_);
      if (task.of_the_step || !task.waits_in.empty() || !task.killable) tasks.push_back(std::move(task));
    }
  }
  std::ranges::stable_sort(tasks, {}, &WaitingTask::rank);
  if (tasks.empty()) tasks.emplace_back();
  const WaitingTask& first = tasks.front();
  control_.say(
      "finding",
      {kind, first.waits_in.empty() ? what : fmt::format("{}: a task is stuck in {}", what, first.waits_in),
       "", first.id, first.name});
  for (const WaitingTask& task : tasks) {
    if (task.frames.empty()) continue;
    if (&task != &first && task.killable && task.waits_in.empty()) continue;
    control_.say("stack", {task.name + " waits at"});
    for (const std::string& frame : task.frames) control_.say("frame", {frame});
  }
  throw Found{};
}

}  // namespace verbstorm::kernel
