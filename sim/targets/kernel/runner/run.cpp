#include "sim/targets/kernel/runner/run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/syscall.h>
#include <sysexits.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "sim/host/system.hpp"
#include "sim/targets/kernel/runner/supervisor.hpp"

namespace verbstorm::kernel {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Ending = Supervisor::Ending;

constexpr const char* scratch_folder = "/run/verbstorm/scratch";
constexpr int command_not_found = 127;

void empty_scratch() {
  fs::remove_all(scratch_folder);
  fs::create_directories(scratch_folder);
}

struct Module {
  std::string name;
  fs::path file;
  bool under_test = false;
  std::string parameters;

  [[nodiscard]] fs::path folder() const { return "/sys/module/" + name; }
};

// In load order.
std::vector<Module> modules_of(const Plan& plan) {
  const std::vector<std::string> names = plan.target.module_names();
  std::vector<Module> modules;
  std::ifstream order(fs::path(plan.tree) / "order");
  for (std::string name, file; order >> name >> file;) {
    const auto at = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    modules.push_back({name, fs::path(plan.tree) / file, at < names.size(),
                       at < names.size() ? plan.target.modules[at].substr(name.size()) : ""});
  }
  return modules;
}

class Run {
 public:
  Run(const Plan& plan, const Control& control, Outside& outside)
      : plan_(plan),
        target_(plan.target),
        control_(control),
        outside_(outside),
        supervisor_(control, outside, target_.module_names(), plan.time_scale),
        modules_(modules_of(plan)) {
    std::erase_if(modules_, [](const Module& module) { return !module.under_test; });
  }

  void run() {
    const bool started = start();
    for (const std::string& step : plan_.steps) {
      if (!started || connected_ == (step == "connect")) continue;
      if (step == "disconnect") require_healing();
      take(step);
    }
    const bool disturbed = control_.counts().fired > 0;
    supervisor_.relent();
    if (disturbed) recover(started);
    if (connected_) insist("disconnect", supervisor_.run_command("end", target_.disconnect));
    control_.say("step", {"end"});
    stop();
    control_.tell("leaks");
    // What was written to freed memory would otherwise be found in some later run.
    for (const std::string& cache : host::names_in("/sys/kernel/slab")) {
      if (cache.starts_with("kmalloc-") && std::isdigit(cache[std::strlen("kmalloc-")]) != 0)
        host::write_setting("/sys/kernel/slab/" + cache + "/validate", "1");
    }
  }

 private:
  [[noreturn]] void report(const std::string& kind, const std::string& message, const Ending& ending) const {
    control_.say("finding", {kind, message});
    for (const std::string& line : ending.last_words) control_.say("detail", {line});
    throw Found{};
  }

  void insist(const std::string& command, const Ending& ending) const {
    if (!succeeded(command, ending))
      report("no-recovery", fmt::format("{} still fails when the faults are over", command), ending);
  }

  // A command may fail only once a fault has fired, and may never read wrong data.
  [[nodiscard]] bool succeeded(const std::string& command, const Ending& ending) const {
    if (ending.status == 0) return true;
    if (command == "io" && ending.status == EX_DATAERR)
      report("wrong-data", "a read gave other data than had been written", ending);
    if (ending.status == command_not_found)
      throw CannotRun(fmt::format("the target's command {} lacks a program: {}", command,
                                  fmt::join(ending.last_words, "; ")));
    if (control_.counts().fired == 0)
      report("wrong-outcome",
             fmt::format("{} failed with status {}, and no fault had fired", command, ending.status), ending);
    control_.say("note", {fmt::format("{} failed{}{}", command, ending.last_words.empty() ? "" : ": ",
                                      fmt::join(ending.last_words, " "))});
    return false;
  }

  [[nodiscard]] int load() const {
    for (const Module& module : modules_) {
      const host::Descriptor file(::open(module.file.c_str(), O_RDONLY | O_CLOEXEC));
      if (::syscall(SYS_finit_module, file.get(), module.parameters.c_str(), 0) == 0) continue;
      ::dprintf(STDERR_FILENO, "cannot load %s: %s\n", module.name.c_str(), std::strerror(errno));
      return 1;
    }
    return 0;
  }

  Ending load_and_start(const std::string& step) {
    const Ending loading = supervisor_.run(step, [this] { return load(); });
    return loading.status != 0 ? loading : supervisor_.run_command(step, target_.start);
  }

  bool start() {
    control_.say("step", {"start"});
    const Ending ending = load_and_start("start");
    harmed_at_start_ = control_.counts().harmful > 0;
    return succeeded("start", ending);
  }

  // The last user of a module may still be on its way out.
  void stop() {
    supervisor_.run_command("end", target_.stop);
    // Whether a clean-up that nothing holds up has ended by now should not be left to chance.
    control_.tell("settle");
    const auto unload = [this] {
      for (auto module = modules_.rbegin(); module != modules_.rend(); ++module) {
        if (::syscall(SYS_delete_module, module->name.c_str(), O_NONBLOCK) != 0 && errno != ENOENT) return 1;
      }
      return 0;
    };
    if (supervisor_.await([&] { return supervisor_.run("end", unload).status == 0; })) return;
    const auto kept = std::find_if(modules_.rbegin(), modules_.rend(),
                                   [](const Module& module) { return exists(module.folder()); });
    if (kept == modules_.rend()) return;
    const std::vector<std::string> users = host::names_in(kept->folder() / "holders");
    if (!users.empty())
      throw CannotRun(fmt::format("{} is used by {}; list that under the target's modules too", kept->name,
                                  fmt::join(users, ", ")));
    supervisor_.report_waiters("will-not-unload", kept->name + " is still in use when all has been stopped");
  }

  bool is_up(const std::string& step) {
    return (last_ = supervisor_.run_command(step, target_.is_up)).status == 0;
  }

  void take(const std::string& step) {
    control_.say("step", {step});
    const std::string& command = step == "connect"     ? target_.connect
                                 : step == "io"        ? target_.io
                                 : step == "reconnect" ? target_.reconnect
                                                       : target_.disconnect;
    const bool done = succeeded(step, supervisor_.run_command(step, command));
    if (step == "io") return;
    // One that failed may have done half of its work, such as closing a path that it was about to open again.
    unsure_ = !done || (unsure_ && step == "reconnect");
    if (step != "reconnect") connected_ = done && step == "connect";
    if (!done || !connected_) return;
    const auto harmed = [this] { return control_.counts().harmful > 0; };
    bool up = false;
    supervisor_.await([&] { return (up = is_up(step)) || harmed(); });
    if (!up && control_.counts().fired == 0)
      report("wrong-outcome", fmt::format("is_up stays false after {}, and no fault had fired", step), last_);
    if (!up) supervisor_.await_briefly(3s, [&] { return is_up(step); });
  }

  void require_healing() {
    if (!target_.heals_itself || !connected_ || unsure_ || harmed_at_start_ || control_.counts().fired == 0)
      return;
    // The supervisor ends the faults if this takes long.
    if (!supervisor_.await([this] { return outside_.removed_a_device() || works(); }))
      report("no-recovery", "the connection does not come back by itself when the faults are over", last_);
  }

  bool works() {
    if (!is_up("recover")) return false;
    last_ = supervisor_.run_command("recover", target_.io);
    return succeeded("io", last_);
  }

  bool connect_afresh() {
    if (connected_ || unsure_) supervisor_.run_command("recover", target_.disconnect);
    last_ = supervisor_.run_command("recover", target_.connect);
    connected_ = last_.status == 0;
    unsure_ = !connected_;
    return connected_ && supervisor_.await_briefly(60s, [this] { return is_up("recover"); });
  }

  void recover(bool started) {
    control_.say("step", {"recover"});
    if (!supervisor_.await([this] { return outside_.at_rest(); }))
      supervisor_.report_waiters("hang", "the removal of the device does not finish");
    // A server need not listen on a device that has come back, nor on one that it failed to set up.
    if (!started || outside_.removed_a_device() || harmed_at_start_) {
      if (started) supervisor_.run_command("recover", target_.disconnect);
      connected_ = false;
      stop();
      empty_scratch();  // What was written need not outlive the server.
      insist("start", load_and_start("recover"));
    }
    require_healing();
    if (supervisor_.await([this] { return (connected_ && works()) || (connect_afresh() && works()); }))
      return;
    report("no-recovery", "no new connection works when the faults are over", last_);
  }

  const Plan& plan_;
  const Definition& target_;
  const Control& control_;
  Outside& outside_;
  Supervisor supervisor_;
  std::vector<Module> modules_;
  bool connected_ = false;
  bool unsure_ = false;
  bool harmed_at_start_ = false;
  Ending last_;
};

}  // namespace

void set_up(const Plan& plan, const Control& control, Outside& outside) {
  std::string command = plan.target.setup + "\nmodprobe -a verbstorm";
  for (const Module& module : modules_of(plan)) {
    if (!module.under_test && !exists(module.folder())) command += " " + module.name;
  }
  // The supervisor knows a held task from a stuck one, and the kernel does not.
  host::write_setting("/proc/sys/kernel/hung_task_timeout_secs", "0");
  ::setenv("VERBSTORM_SCRATCH", scratch_folder, 1);
  const Ending ending = Supervisor(control, outside, {}, 1).run_command("setup", command);
  if (ending.status != 0)
    throw CannotRun(fmt::format("the target's setup failed with status {}: {}", ending.status,
                                fmt::join(ending.last_words, "; ")));
  for (const Module& module : modules_of(plan)) {
    if (module.under_test && exists(module.folder()))
      throw CannotRun(module.name +
                      " is under test, so neither setup nor a module that is not under test may load it");
  }
}

void run_plan(const Plan& plan, const Control& control, Outside& outside, Network& network) {
  empty_scratch();
  std::vector<Fault> faults;
  faults.reserve(plan.faults.size());
  control.begin_run(plan.time_scale, network, plan.target.paths);
  for (const std::string& spec : plan.faults) control.arm(faults.emplace_back(parse_fault(spec)));
  outside.begin_run(faults, plan.time_scale, plan.target.paths);
  control.say("begin");
  Run(plan, control, outside).run();
}

}  // namespace verbstorm::kernel
