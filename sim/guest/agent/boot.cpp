#include "sim/guest/agent/boot.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cstdio>
#include <cstring>
#include <thread>

#include "sim/core/failure.hpp"
#include "sim/guest/agent/mounts.hpp"
#include "sim/guest/channel.hpp"
#include "sim/host/system.hpp"
#include "sim/net/devices.hpp"
#include "sim/net/links.hpp"

namespace verbstorm::host::agent {
namespace {

using namespace std::chrono_literals;

void load_modules() {
  for (const std::string& name : names_in("/modules")) {
    const std::string path = "/modules/" + name;
    const Descriptor module(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    // A driver for a CPU feature may decline. What is really needed is missed later, by name.
    if (::syscall(SYS_finit_module, module.get(), "", 0) != 0 && errno != ENODEV) {
      std::fprintf(stderr, "cannot load %s: %s\n", name.c_str(), std::strerror(errno));
    }
    ::unlink(path.c_str());
  }
}

// The host names the port some time after the driver has loaded.
Descriptor open_port() {
  for (int attempt = 0; attempt < 3000; ++attempt) {
    for (const std::string& port : names_in("/sys/class/virtio-ports")) {
      if (read_setting("/sys/class/virtio-ports/" + port + "/name") != port_name) continue;
      return Descriptor(checked(::open(("/dev/" + port).c_str(), O_RDWR | O_CLOEXEC), "open " + port));
    }
    std::this_thread::sleep_for(10ms);
  }
  throw RigBroke("no virtio port leads to the host");
}

void tune_kernel() {
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  ::setrlimit(RLIMIT_MEMLOCK, &unlimited);
  const rlimit files{4096, 524288};
  ::setrlimit(RLIMIT_NOFILE, &files);
  write_setting("/proc/sys/kernel/hostname", "verbstorm");
  write_setting("/proc/sys/kernel/sysrq", "1");
  // The sanitizers' address space layouts allow no more.
  write_setting("/proc/sys/vm/mmap_rnd_bits", "28");
  // Probing for duplicates would keep each new link's IPv6 addresses from use for a second.
  write_setting("/proc/sys/net/ipv6/conf/default/accept_dad", "0");
  write_setting("/proc/sys/net/ipv6/conf/default/router_solicitations", "0");
}

void provide(Links& links, const std::string& name, std::string_view driver, const std::string& address) {
  const std::string link = name + "-link";
  const std::string peer = name + "-peer";
  links.add_pair(link, peer);
  links.set_up(peer, true);
  links.set_up(link, true);
  if (!address.empty()) links.add_address(link, address + "/24");
  try {
    if (!device_exists(name)) create_device(name, driver, link);
  } catch (const CannotRun& failure) {
    std::fprintf(stderr, "no %s: %s\n", name.c_str(), failure.what());
  }
}

}  // namespace

Descriptor boot() {
  mount_kernel_folders();
  load_modules();
  tune_kernel();
  return open_port();
}

void provide_devices() {
  Links links;
  links.set_up("lo", true);
  provide(links, "rxe0", "rxe", rxe_address);
  provide(links, "siw0", "siw", siw_address);
  // librdmacm lets go of a removed device only while it can see another.
  provide(links, "spare0", "rxe", "");
}

}  // namespace verbstorm::host::agent
