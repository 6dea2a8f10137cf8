#include "rtrs/server/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <rtrs/server.hpp>

namespace rtrs {
namespace server {
namespace {

namespace fs = std::filesystem;

// The lowest limit from the top of the hierarchy down to `group`. "max" is none. In a container the top is
// often the process's own group, and the folders below it do not exist.
std::size_t lowest_limit(fs::path folder, const fs::path& group, const char* file, std::size_t lowest) {
  const auto read = [&] {
    std::size_t limit = 0;
    if (std::ifstream(folder / file) >> limit) lowest = std::min(lowest, limit);
  };
  read();
  for (const fs::path& part : group.relative_path()) {
    folder /= part;
    read();
  }
  return lowest;
}

}  // namespace

std::size_t usable_memory(std::size_t physical, const fs::path& root) {
  std::size_t usable = physical;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    const fs::path top = root / "sys/fs/cgroup";
    if (controllers.empty()) {
      for (const char* file : {"memory.max", "memory.high"}) usable = lowest_limit(top, group, file, usable);
    } else if (("," + controllers + ",").find(",memory,") != std::string::npos) {
      usable = lowest_limit(top / "memory", group, "memory.limit_in_bytes", usable);
    }
  }
  return usable;
}

}  // namespace server

// Chunks are pinned, so they can be neither swapped nor reclaimed. The rest is left to the queues, the
// application, the page cache, and whatever else the machine runs.
std::size_t default_max_memory() {
  const auto physical =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return server::usable_memory(physical, "/") / 4;
}

}  // namespace rtrs
