#pragma once

#include <deque>
#include <filesystem>

#include "sim/fabric/fabric.hpp"
#include "sim/process/process.hpp"
#include "sim/sched/fiber_environment.hpp"

// Real processes under the simulator's scheduler. Each thread has a fiber here, which answers its system
// calls and verbs and decides when it goes on.
//
// It keeps these true. One thread runs at a time, across all processes. What a thread learns of time, of
// process ids, of random bytes and of the network comes from here. No internet socket is a real one. And what
// is not simulated ends the run by name, and is never guessed at.
//
// It takes over the process that it is made in, which must have one thread and no other children, and which
// is not fit for a second one.
namespace verbstorm::process {

class Files;
class Futexes;
class Sockets;
class Verbs;

// The simulated machine has one RDMA device, on one network interface.
inline constexpr const char* host_address = "10.64.0.1";
inline constexpr const char* interface_name = "eth0";

struct Settings {
  const Profile& profile;
  std::uint64_t seed = 0;
  std::filesystem::path folder;  // For the files of the simulated machine.
  bool debugging = false;        // A thread may stand still for any length of real time.

  std::function<void(int stream, std::string_view bytes)> output;
  // Throws Failure for a program that the shim cannot enter.
  std::function<void(const std::filesystem::path& file, const std::string& name)> check_program;
  std::function<void()> on_request;
  std::function<void()> on_slow_turn;  // Each millisecond of real time for which a thread keeps the turn.
  std::function<void(const Process&)> on_reaped;
  std::function<void(const Process&)> attach_debugger;
};

class Simulation {
 public:
  Simulation(Settings its_settings, sched::Strategy& strategy);
  // Kills the processes that are left.
  ~Simulation();

  // From a task of the scheduler. The environment must preload the shim. Null, with errno set, if the program
  // cannot be run.
  Process* start(const std::vector<std::string>& command, std::vector<std::string> environment);
  // Null unless `id`, of either kind, names a process or a thread that has been started here.
  Process* find_process(Word id);
  Thread* find_thread(Word id);

  sched::Scheduler& scheduler() { return environment.scheduler(); }
  Time now() { return environment.now(); }
  // Ends the run. The message is "`thread` needs `what`, which the simulator does not have".
  [[noreturn]] void refuse(const Thread& thread, std::string_view what);

  // Something has happened that a thread which polls may be waiting for.
  void note_activity();
  // A descriptor of the real kernel's may have become ready.
  void wake_pollers() { scheduler().wake_all(pollers); }
  void note_listener();

  // lives.cpp
  Process& add_process(Process* parent);
  Thread& add_thread(Process& process);
  // Waits for a new thread's first word, and gives it a fiber.
  void welcome(Thread& thread);
  void end_thread(Thread& thread);
  // Waits for the real process to end, and tells everybody.
  void bury(Process& process);

  const Settings settings;
  sched::FiberEnvironment environment;
  Fabric fabric;
  Random random;
  host::Descriptor shared_file;
  Shared& shared;
  std::deque<Process> processes;
  std::deque<Thread> threads;
  std::unique_ptr<Files> files;
  std::unique_ptr<Futexes> futexes;
  std::unique_ptr<Sockets> sockets;
  std::unique_ptr<Verbs> verbs;

  WaitQueue pollers;
  WaitQueue dozers;
  WaitQueue onlookers;  // Woken when a process ends or listens.
  Time last_activity{};
  bool fault_holds = false;  // A thread, an event or a completion.
  bool somebody_listens = false;
  bool timed_out_in_a_pause = false;
  std::uint64_t requests = 0;
  std::uint64_t digest = 0;  // Of every request so far: who made it, when, and for what.

 private:
  std::vector<std::uint32_t> free_mailboxes_;
  std::uint32_t used_mailboxes_ = 0;
  pid_t last_id_;
};

// "rxe0" or "siw0".
std::string device_name(const Profile& profile);
// The variable by which the shim finds the supervisor, as NAME=VALUE.
std::string shared_setting(const Simulation& simulation);
// "ping"
std::string program_name(const Process& process);

// requests.cpp: the life of a thread's fiber.
void serve(Thread& thread);

}  // namespace verbstorm::process
