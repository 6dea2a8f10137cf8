#include "tools/rtrs-blk/rig/programs.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/host/system.hpp"
#include "sim/host/wait.hpp"

namespace verbstorm::blk {
namespace {

std::vector<std::string> in_shell(const std::string& command) {
  const auto programs = own_program().parent_path().parent_path() / "bin";
  return {"/bin/sh", "-c", "PATH=\"$0:$PATH:/usr/sbin:/sbin\"\n" + command, programs};
}

}  // namespace

Process::Process(const std::string& command)
    : output_(host::memory_file()), child_(in_shell(command), {output_.get(), output_.get()}, SIGKILL) {}

std::string Process::output() const {
  return host::read_all(output_.get());
}

bool Process::running() const {
  siginfo_t ended{};
  return pid() > 0 && ::waitid(P_PID, static_cast<id_t>(pid()), &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0;
}

bool Process::wait_for_output(const std::string& text) const {
  const auto seen = [&] { return output().find(text) != std::string::npos; };
  host::wait_until(std::chrono::minutes(1), [&] { return seen() || !running(); });
  return seen();
}

int Process::stop(int signal) {
  if (pid() < 0) throw RigBroke("the process has been stopped already");
  ::kill(pid(), signal);
  return wait();
}

Ended run(const std::string& command) {
  Process process(command);
  const int status = process.wait();
  return {status, process.output()};
}

std::string must_run(const std::string& command) {
  const Ended ended = run(command);
  if (ended.status != 0)
    throw RigBroke(fmt::format("{}: status {}\n{}", command, ended.status, ended.output));
  return ended.output;
}

Serve::Serve(const std::string& arguments, const std::string& environment)
    : Process(fmt::format("{} exec rtrs-blk serve {}", environment, arguments)) {
  if (!wait_for_output("serving ")) throw RigBroke("rtrs-blk serve did not start: " + output());
}

TemporaryFolder::TemporaryFolder(const std::string& parent) : path_(parent + "/verbstorm-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) host::fail_to("make a folder in " + parent);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::make_file(const std::string& name, std::uint64_t size) const {
  write_file(*this / name, "");
  std::filesystem::resize_file(*this / name, size);
  return *this / name;
}

}  // namespace verbstorm::blk
