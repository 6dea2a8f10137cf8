#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "sim/interpose/waits/wait_hooks.hpp"
#include "sim/targets/program/preload/session.hpp"

void verbstorm::exec::note_listening() {
  const int error = errno;
  if (run_folder() != nullptr) ::mkdir((std::filesystem::path(run_folder()) / listening_name).c_str(), 0700);
  errno = error;
}

// Many programs meet over TCP first.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int listen(int socket, int backlog) noexcept {
  static const auto next = verbstorm::interpose::next_definition<int(int, int)>("listen");
  if (const int result = next(socket, backlog)) return result;
  int family = 0;
  socklen_t size = sizeof family;
  if (::getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 && family != AF_UNIX)
    verbstorm::exec::note_listening();
  return 0;
}
