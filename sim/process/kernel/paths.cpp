// The files in which the simulated machine differs from the host: its devices, its interfaces and its
// listeners. Each is written into the run's folder when it is asked for, and the call is sent there.

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include <fstream>

#include "sim/process/kernel/sockets.hpp"
#include "sim/process/rdma/cm_device.hpp"

namespace verbstorm::process {
namespace {

using Contents = std::vector<std::pair<std::string, std::string>>;

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

Contents machine_files(Simulation& simulation) {
  const bool iwarp = simulation.settings.profile.iwarp;
  const std::string device = "/sys/class/infiniband/" + device_name(simulation.settings.profile);
  const std::string port = device + "/ports/1";
  const std::string interface = fmt::format("/sys/class/net/{}", interface_name);
  const std::string gid_type = iwarp ? "IB/RoCE v1" : "RoCE v2";
  return {{"/sys/class/misc/rdma_cm/abi_version", "4"},
          {"/sys/class/infiniband_verbs/abi_version", "6"},
          {"/sys/class/infiniband_verbs/uverbs0/ibdev", device_name(simulation.settings.profile)},
          {"/dev/infiniband/rdma_cm", ""},
          {"/dev/infiniband/uverbs0", ""},
          {device + "/node_type", iwarp ? "4: RNIC" : "1: CA"},
          {device + "/parent", interface_name},
          {port + "/link_layer", "Ethernet"},
          {port + "/state", "4: ACTIVE"},
          {port + "/phys_state", "5: LinkUp"},
          {port + "/gids/0", "fe80:0000:0000:0000:0000:0000:0000:0001"},
          {port + "/gids/1", "0000:0000:0000:0000:0000:ffff:0a40:0001"},
          {port + "/gid_attrs/types/0", gid_type},
          {port + "/gid_attrs/types/1", gid_type},
          {port + "/gid_attrs/ndevs/0", interface_name},
          {port + "/gid_attrs/ndevs/1", interface_name},
          {"/sys/class/net/lo/ifindex", "1"},
          {"/sys/class/net/lo/mtu", "65536"},
          {"/sys/class/net/lo/operstate", "unknown"},
          {interface + "/ifindex", "2"},
          {interface + "/mtu", "1500"},
          {interface + "/operstate", "up"}};
}

bool is_simulated(const std::string& path) {
  constexpr std::string_view folders[] = {"/sys/class/infiniband", "/sys/class/infiniband_verbs",
                                          "/sys/class/net",        "/sys/class/misc/rdma_cm",
                                          "/dev/infiniband",       "/proc/net"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return lies_in(path, folder); });
}

std::string stand_in_for(Simulation& simulation, std::string path) {
  while (path.ends_with('/')) path.pop_back();
  if (path == "/dev/infiniband/rdma_cm" || path == "/dev/infiniband/uverbs0")
    return "/dev/null";  // A device, too.
  Contents contents = machine_files(simulation);
  for (auto& [name, text] : contents) text += '\n';
  if (path.starts_with("/proc/net/tcp"))
    contents = {{path, simulation.sockets->listing(path.ends_with('6') ? AF_INET6 : AF_INET)}};
  const std::string root = simulation.settings.folder / "machine";
  for (const auto& [name, text] : contents) {
    if (!lies_in(name, path)) continue;
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
  }
  return root + path;
}

// /proc/PID/task/TID/..., with the ids that the real kernel knows.
std::string with_real_ids(Simulation& simulation, const std::string& path) {
  std::filesystem::path real;
  for (std::string part : std::filesystem::path(path)) {
    if (const Word id = std::strtol(part.c_str(), nullptr, 10); id > 0 && part == std::to_string(id)) {
      const Thread* thread = simulation.find_thread(id);
      const Process* process = simulation.find_process(id);
      if (thread != nullptr || process != nullptr)
        part = std::to_string(thread != nullptr ? thread->real_id : process->real_id);
    }
    real /= part;
  }
  return real;
}

// A writer waits for a reader. A reader cannot tell whether a writer is there until it writes or goes, so it
// also goes on when one has opened any named pipe.
Reply open_pipe(Call& call, std::size_t path_at, const std::string& path) {
  Thread& thread = call.thread;
  Files& files = *call.simulation().files;
  const Word flags = call.args.at(path_at + 1);
  const std::uint64_t writers = files.pipes_opened_for_writing;
  const bool reads_only = (flags & O_ACCMODE) == O_RDONLY;
  Word descriptor = -1;
  const Reply reply =
      thread.block({&call.simulation().pollers, "the other end of a pipe"}, [&]() -> std::optional<Reply> {
        if (descriptor < 0) {
          call.args.at(path_at) = thread.lend_text(path);
          call.args.at(path_at + 1) = flags | O_NONBLOCK;
          descriptor = call.pass_on();
          if (descriptor >= 0) call.simulation().wake_pollers();
        }
        if (descriptor < 0)
          return descriptor == -ENXIO && (flags & O_NONBLOCK) == 0 ? std::nullopt
                                                                   : std::optional<Reply>(descriptor);
        if (!reads_only) ++files.pipes_opened_for_writing;
        const bool waits = reads_only && (flags & O_NONBLOCK) == 0 &&
                           writers == files.pipes_opened_for_writing && !path.starts_with("/dev/") &&
                           !path.starts_with("/proc/");
        if (waits &&
            thread.run(SYS_poll, thread.lend(pollfd{static_cast<int>(descriptor), POLLIN, 0}), 1, 0) == 0)
          return std::nullopt;
        thread.run(SYS_fcntl, descriptor, F_SETFL, flags);
        return descriptor;
      });
  if (reply.result < 0 && descriptor >= 0) thread.run(SYS_close, descriptor);
  return reply;
}

}  // namespace

Reply use_path(Call& call) {
  Simulation& simulation = call.simulation();
  Thread& thread = call.thread;
  const Word number = call.number;
  const bool plain = number == SYS_open || number == SYS_stat || number == SYS_lstat ||
                     number == SYS_access || number == SYS_readlink;
  const bool opens = number == SYS_open || number == SYS_openat;
  const std::size_t path_at = plain ? 0 : 1;
  std::string path = thread.read_text(call.args.at(path_at));
  if (path.empty()) return describe_file(call);
  if (opens && path == "/dev/infiniband/rdma_cm") return open_cm_device(call, call.number_at(path_at + 1));
  if (opens && path.starts_with("/dev/infiniband/uverbs"))
    simulation.refuse(thread, "the verbs device itself, as a libibverbs that is linked statically does");

  if (is_simulated(path)) {
    path = stand_in_for(simulation, path);
  } else if (path.starts_with("/proc/")) {
    path = with_real_ids(simulation, path);
  }
  const Word status_at = thread.lend(std::array<char, sizeof(struct stat)>{});
  if (opens &&
      thread.run(SYS_newfstatat, plain ? AT_FDCWD : call.args[0], thread.lend_text(path), status_at, 0) ==
          0 &&
      S_ISFIFO(thread.returned<struct stat>(status_at).st_mode)) {
    return open_pipe(call, path_at, path);
  }
  call.args.at(path_at) = thread.lend_text(path);
  return call.pass_on();
}

}  // namespace verbstorm::process
