// Runs in the guest for as long as that lasts. It reads plans on its standard input, and says all that comes
// of them through verbstorm.ko's journal. A line on its standard output wakes the host when a run has ended.

#include <fmt/format.h>
#include <sys/prctl.h>

#include <iostream>

#include "sim/core/archive.hpp"
#include "sim/core/files.hpp"
#include "sim/net/network.hpp"
#include "sim/targets/kernel/runner/run.hpp"
#include "sim/targets/kernel/runner/supervisor.hpp"
#include "sim/targets/kernel/states.hpp"

namespace verbstorm::kernel {
namespace {

bool read_plan(Plan& plan) {
  if (std::cin.peek() == EOF) return false;
  cereal::BinaryInputArchive{std::cin}(plan);
  return true;
}

void export_network(Network& network, int paths) {
  for (int path = 0; path < paths; ++path) {
    const std::string suffix = path == 0 ? "" : fmt::format("_{}", path);
    ::setenv(("VERBSTORM_CLIENT_ADDR" + suffix).c_str(), network.address({path, Side::client}).c_str(), 1);
    ::setenv(("VERBSTORM_SERVER_ADDR" + suffix).c_str(), network.address({path, Side::server}).c_str(), 1);
  }
}

// Nothing is destroyed: its threads may be stuck in the kernel.
[[noreturn]] void serve(Plan& plan) {
  const Definition target = plan.target;
  ::prctl(PR_SET_NAME, "runner");
  const char* path = std::getenv("PATH");
  ::setenv("PATH", fmt::format("{}:{}", library_folder().string(), path != nullptr ? path : "").c_str(), 1);
  ::setenv("LC_ALL", "C", 1);  // Each program would otherwise look for its locale's files on the host.
  enter_tree(plan.tree, JournalReader::host);
  const Control control;
  const std::unique_ptr<Network> network =
      host::make_network(name(target.backend), {target.paths, target.paths});
  export_network(*network, target.paths);
  Outside outside(control, *network);
  const StateWatch watch(target.states, [&](const std::string& change) { control.say("state", {change}); });
  try {
    set_up(plan, control, outside);
    do {
      run_plan(plan, control, outside, *network);
      control.say("finish");
      std::cout << '\n' << std::flush;
    } while (read_plan(plan));
  } catch (const Found&) {
    control.say("finish");
  } catch (const Failure& failure) {
    control.say(failure.status() == ExitStatus::cannot_run ? "unable" : "broke", {failure.what()});
    control.say("finish");
  }
  std::_Exit(0);
}

}  // namespace
}  // namespace verbstorm::kernel

int main() try {
  verbstorm::kernel::Plan plan;
  if (verbstorm::kernel::read_plan(plan)) verbstorm::kernel::serve(plan);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return static_cast<int>(verbstorm::ExitStatus::rig_broke);
}
