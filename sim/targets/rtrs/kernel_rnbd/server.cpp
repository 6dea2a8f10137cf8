#include "sim/targets/rtrs/kernel_rnbd/server.hpp"

#include <fmt/format.h>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"
#include "sim/targets/rtrs/kernel_rnbd/sysfs.hpp"

namespace verbstorm::kernel_rnbd {
namespace {

bool unload_server() {
  return unload_module("rnbd_server") && unload_module("rtrs_server");
}

}  // namespace

RamDisk::RamDisk(std::uint64_t size) {
  Server::stop_any();
  if (!unload_module("brd")) throw RigBroke("the guest's RAM disk is in use");
  load_module("brd", {"rd_nr=1", fmt::format("rd_size={}", (size + 1023) / 1024)});
}

RamDisk::~RamDisk() {
  unload_module("brd");
}

void Server::stop_any() {
  if (!unload_server()) throw RigBroke("the kernel's last RNBD server cannot be unloaded");
}

Server::Server(const Options& options) {
  stop_any();
  load_module("rtrs_server", {fmt::format("sess_queue_depth={}", options.queue_depth),
                              fmt::format("max_chunk_size={}", options.chunk_size),
                              fmt::format("always_invalidate={}", options.always_invalidate ? 'Y' : 'N')});
  load_module("rnbd_server", {fmt::format("port_nr={}", options.port), "dev_search_path=/dev"});
}

Server::~Server() {
  unload_server();
}

std::vector<std::filesystem::path> Server::sessions() {
  const std::filesystem::path all = "/sys/class/rtrs-server";
  std::vector<std::filesystem::path> folders;
  for (const std::string& name : host::names_in(all)) folders.push_back(all / name);
  return folders;
}

}  // namespace verbstorm::kernel_rnbd
