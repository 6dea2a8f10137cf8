#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <filesystem>
#include <rtrs/rnbd.hpp>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "tools/rtrs-blk/commands.hpp"
#include "tools/rtrs-blk/console.hpp"
#include "tools/rtrs-blk/memory.hpp"
#include "tools/rtrs-blk/options.hpp"
#include "tools/rtrs-blk/stop.hpp"

namespace verbstorm::blk {
namespace {

constexpr std::uint64_t smallest_chunk = 8 << 10;
// A request's chunk number and its offset in the chunk share 28 bits.
constexpr std::uint64_t most_chunk_memory = std::uint64_t{1} << 28;

struct ServeSettings {
  rtrs::ServerOptions transport;
  rtrs::rnbd::ExportOptions exports;
  bool depth_given = false;
};

std::size_t parse_chunk_size(const std::string& text) {
  const std::uint64_t size = parse_size(text);
  if (size < smallest_chunk || size > most_chunk_memory || !std::has_single_bit(size)) {
    throw BadInput("the size must be a power of two from 8KiB to 256MiB");
  }
  return size;
}

void check(const ServeSettings& settings) {
  if (settings.exports.folder.empty()) throw BadInput("--dir is required: name the folder to export");
  std::error_code error;
  if (!std::filesystem::is_directory(settings.exports.folder, error)) {
    throw BadInput(fmt::format("cannot export {}: {}", settings.exports.folder,
                               error ? error.message() : "it is not a folder"));
  }
  if (std::bit_ceil(settings.transport.queue_depth) * settings.transport.chunk_size > most_chunk_memory) {
    throw BadInput("--queue-depth, rounded up to a power of two, times --chunk-size must be at most 256MiB");
  }
  if (settings.transport.listen.empty()) {
    throw BadInput(
        "--listen is required, since whoever can connect can use every file: write --listen 192.0.2.1 for "
        "one of this machine's addresses, or --listen 0.0.0.0 --listen :: for all");
  }
}

void prepare_process() {
  // A closed log, or a limit on file sizes, must fail one write and not the server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(resource, &limit);
  }
  watch_stop_signals();
  begin_clean_stops();
}

std::string describe_addresses(const std::vector<rtrs::Address>& addresses) {
  std::vector<std::string> names(addresses.size());
  std::ranges::transform(addresses, names.begin(), &rtrs::Address::to_string);
  return fmt::format("{}", fmt::join(names, ", "));
}

[[noreturn]] void fail_to_serve(const rtrs::Error& error, const std::string& place) {
  const std::string message = fmt::format("cannot serve {}: {}", place, error.message());
  if (error.code == EACCES) throw BadInput(message);
  require_rdma_device();
  if (error.code == ENOSYS) throw CannotRun(message);
  if (error.code == EADDRNOTAVAIL || error.code == ENODEV || error.code == EINVAL) throw BadInput(message);
  throw RigBroke(message);
}

int serve(ServeSettings& settings) {
  check(settings);
  prepare_process();
  fit_into_memory(settings.transport, settings.depth_given);
  settings.exports.log = say;
  const std::string place =
      fmt::format("{} on port {} of {}", settings.exports.folder, settings.transport.port,
                  describe_addresses(settings.transport.listen));
  const auto server = rtrs::rnbd::Server::open(settings.transport, settings.exports);
  if (!server) fail_to_serve(server.error(), place);
  say(fmt::format("serving {}, with no authentication", place));
  wait_for_stop();
  if (const auto closed = (*server)->close(); !closed) {
    throw RigBroke("stopped, but data was lost: " + closed.error().message());
  }
  say("stopped");
  return 0;
}

}  // namespace

void define_serve(cli::Command command) {
  auto& settings = command.make<ServeSettings>();
  rtrs::ServerOptions& transport = settings.transport;
  command.example("truncate -s 1G disks/a.img\nrtrs-blk serve --dir disks --listen 192.0.2.1");
  command.option("--dir", "DIR", "The folder to export (required)", settings.exports.folder);
  command.repeated_option(
      "--listen", "ADDRESS",
      "Where to listen (required; may be repeated). Whoever can connect can use every file",
      [&](const std::string& text) { transport.listen.push_back(parse_address(text)); });
  add_port_option(command, transport.port);
  command.flag("--read-only", "Refuse to open any file for writing", settings.exports.read_only);
  command.option("--always-invalidate", "on|off",
                 "Revoke a client's access to each request while it is served (default on)",
                 [&](const std::string& text) { transport.always_invalidate = parse_switch(text); });
  command.option("--queue-depth", "N",
                 "Requests in flight in each session (default 512, or what fits in memory)",
                 [&](const std::string& text) {
                   transport.queue_depth = static_cast<std::size_t>(parse_integer(text, 1, UINT16_MAX));
                   settings.depth_given = true;
                 });
  command.option("--chunk-size", "SIZE", "The largest request, plus 4KiB for headers (default 128KiB)",
                 [&](const std::string& text) { transport.chunk_size = parse_chunk_size(text); });
  command.option("--max-memory", "SIZE",
                 "For all paths' chunks; beyond it, clients are refused (default: a quarter of the memory)",
                 [&](const std::string& text) { transport.max_memory = parse_size(text); });
  add_heartbeat_option(command, transport.heartbeat_interval);
  command.action([&settings] { return serve(settings); });
}

}  // namespace verbstorm::blk
