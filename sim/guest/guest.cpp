#include "sim/guest/guest.hpp"

#include <fcntl.h>

#include "sim/core/failure.hpp"
#include "sim/guest/relay.hpp"

namespace verbstorm::host {

bool inside_guest() {
  std::error_code error;
  return std::filesystem::is_symlink(guest_marker, error);
}

int run_in_guest(const std::vector<std::string>& command, const GuestOptions& options) {
  if (command.empty()) throw BadInput("there is no command to run in the guest");
  // Otherwise one of the machine's descriptors would be taken for a standard stream.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  const Machine machine(options);
  return static_cast<int>(relay_command(machine.port(), command, options).status);
}

}  // namespace verbstorm::host
