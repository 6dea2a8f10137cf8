#include "sim/process/simulation.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"
#include "sim/process/kernel/files.hpp"
#include "sim/process/kernel/futexes.hpp"
#include "sim/process/kernel/sockets.hpp"
#include "sim/process/rdma/verbs.hpp"

namespace verbstorm::process {
namespace {

// Above every id that Linux gives out, so that one which gets past the simulator names no real process.
constexpr pid_t first_id = 5'000'000;

Shared& map_shared(const host::Descriptor& file) {
  host::checked(::ftruncate(file.get(), sizeof(Shared)), "make the simulator's shared memory");
  void* memory = ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) host::fail_to("map the simulator's shared memory");
  auto& shared = *static_cast<Shared*>(memory);
  shared.changes = 1;
  static_assert(sizeof shared.lifeline >= sizeof(pthread_mutex_t));
  auto* lifeline = reinterpret_cast<pthread_mutex_t*>(shared.lifeline.data());
  pthread_mutexattr_t robust;
  ::pthread_mutexattr_init(&robust);
  ::pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  ::pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
  ::pthread_mutex_init(lifeline, &robust);
  ::pthread_mutex_lock(lifeline);
  return shared;
}

// Only one thread runs at a time, and the turn passes several times faster within one CPU.
void stay_on_this_cpu() {
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(static_cast<std::size_t>(std::max(::sched_getcpu(), 0)), &here);
  ::sched_setaffinity(0, sizeof here, &here);
}

// In the child of vfork. Whatever a program could tell of how verbstorm was started is set afresh.
void clear_inheritance(int output, int errors) {
  ::setsid();
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  // A program may order its own work by addresses. Containers refuse this, and most programs do without.
  ::personality(ADDR_NO_RANDOMIZE);
  ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::dup2(errors, STDERR_FILENO);
  ::closefrom(STDERR_FILENO + 1);
  for (int signal = 1; signal < NSIG; ++signal) ::signal(signal, SIG_DFL);
  sigset_t nudge;
  ::sigemptyset(&nudge);
  ::sigaddset(&nudge, nudge_signal);
  ::sigprocmask(SIG_SETMASK, &nudge, nullptr);
}

// Negative, with errno set, if the program cannot be run.
pid_t spawn(char** arguments, char** environment, int output, int errors) {
  volatile int error = 0;
  const pid_t child = ::vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) {
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): posix_spawn has no way to ask for these.
    clear_inheritance(output, errors);
    ::execvpe(arguments[0], arguments, environment);
    error = errno;
    // NOLINTEND(clang-analyzer-unix.Vfork)
    ::_exit(127);
  }
  if (child < 0 || error == 0) return child;
  ::waitpid(child, nullptr, 0);
  errno = error;
  return -1;
}

}  // namespace

Simulation::Simulation(Settings its_settings, sched::Strategy& strategy)
    : settings(std::move(its_settings)),
      environment(strategy, settings.seed),
      fabric(environment, settings.profile, {.one_host = true}),
      random(mix(settings.seed, 'p')),
      shared_file(host::memory_file()),
      shared(map_shared(shared_file)),
      files(std::make_unique<Files>(*this)),
      futexes(std::make_unique<Futexes>(*this)),
      sockets(std::make_unique<Sockets>(*this)),
      verbs(std::make_unique<Verbs>(*this)),
      last_id_(first_id) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::signal(SIGCHLD, SIG_DFL);
  ::signal(SIGPIPE, SIG_IGN);
  stay_on_this_cpu();
}

Simulation::~Simulation() {
  for (const Process& process : processes) {
    if (!process.dead && process.real_id != 0) ::kill(process.real_id, SIGKILL);
  }
  while (
      std::ranges::any_of(processes, [](const Process& each) { return !each.dead && each.real_id != 0; })) {
    const pid_t ended = ::wait(nullptr);
    if (ended < 0 && errno != EINTR) return;
    if (Process* process = find_process(ended)) process->dead = true;
  }
}

Process* Simulation::start(const std::vector<std::string>& command, std::vector<std::string> variables) {
  variables.push_back(shared_setting(*this));
  Process& process = add_process(nullptr);
  Thread& thread = add_thread(process);
  const pid_t child = spawn(host::c_strings(command).data(), host::c_strings(variables).data(),
                            files->stream(STDOUT_FILENO), files->stream(STDERR_FILENO));
  if (child < 0) {
    process.dead = thread.gone = true;
    return nullptr;
  }
  process.real_id = thread.real_id = child;
  welcome(thread);
  return &process;
}

Process* Simulation::find_process(Word id) {
  const auto found = std::find_if(processes.rbegin(), processes.rend(),
                                  [id](const Process& each) { return each.id == id || each.real_id == id; });
  return id > 0 && found != processes.rend() ? &*found : nullptr;
}

Thread* Simulation::find_thread(Word id) {
  const auto found = std::find_if(threads.rbegin(), threads.rend(), [id](const Thread& each) {
    return !each.gone && (each.id == id || each.real_id == id);
  });
  return found != threads.rend() ? &*found : nullptr;
}

void Simulation::refuse(const Thread& thread, std::string_view what) {
  throw RigBroke(fmt::format("{} needs {}, which the simulator does not have; run it without --backend sim",
                             program_name(thread.process), what));
}

void Simulation::note_activity() {
  last_activity = now();
  scheduler().wake_all(dozers);
}

void Simulation::note_listener() {
  somebody_listens = true;
  scheduler().wake_all(onlookers);
}

std::string device_name(const Profile& profile) {
  return profile.iwarp ? "siw0" : "rxe0";
}

std::string shared_setting(const Simulation& simulation) {
  // Always of one length, which keeps the program's stack in one place.
  const std::string path = fmt::format("proc/{}/fd/{}", ::getpid(), simulation.shared_file.get());
  return fmt::format("{}={:/>24}", shared_variable, path);
}

std::string program_name(const Process& process) {
  return host::read_setting(fmt::format("/proc/{}/comm", process.real_id));
}

}  // namespace verbstorm::process
