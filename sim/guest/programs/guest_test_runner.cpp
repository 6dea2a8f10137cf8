// guest-test COMMAND...: what ctest starts for a test that runs in the guest. The current folder is writable.

#include <cstdio>
#include <cstdlib>

#include "sim/core/failure.hpp"
#include "sim/guest/shared_guest.hpp"
#include "sim/host/system.hpp"

namespace {

using namespace verbstorm;

int run(const std::vector<std::string>& command) {
  if (command.empty()) throw BadInput("usage: guest-test COMMAND...");
  if (host::inside_guest()) {
    ::execvp(command[0].c_str(), host::c_strings(command).data());
    host::fail_to("run " + command[0]);
  }
  return host::run_in_shared_guest(command, {.writable = {"."}});
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const Failure& failure) {
    std::fprintf(stderr, "guest-test: %s\n", failure.what());
    const char* ci = std::getenv("CI");
    if (failure.status() == ExitStatus::cannot_run && ci != nullptr && std::string_view(ci) == "true") {
      std::fputs("guest-test: with CI=true, a test may not be skipped for want of a guest\n", stderr);
      return static_cast<int>(ExitStatus::rig_broke);
    }
    return static_cast<int>(failure.status());
  }
}
