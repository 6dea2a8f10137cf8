#include <fmt/format.h>

#include <bit>

#include "sim/core/units.hpp"
#include "sim/targets/rtrs/format/grammar.hpp"

namespace verbstorm::scenario::format {
namespace {

constexpr std::string_view implementations[] = {"user", "kernel"};
constexpr std::string_view policies[] = {"round-robin", "min-inflight", "min-latency"};
constexpr std::string_view lies[] = {"none",       "info_type",   "open_type",  "small_blocks",
                                     "odd_blocks", "huge_blocks", "huge_device"};
constexpr std::string_view sides[] = {"client", "server"};

// A request's immediate holds both its chunk and an offset within it.
constexpr int immediate_bits = 28;

void check_geometry(const ServerSettings& settings) {
  if (settings.lie == ServerSettings::Lie::huge_blocks && settings.chunk_size > 32768)
    throw BadInput("a block of 32KiB fits these chunks, and is no lie; lower chunk_size to 32KiB");
  const auto bits = [](std::uint32_t count) { return static_cast<int>(std::bit_width(count - 1)); };
  const int left = immediate_bits - bits(settings.chunk_size);
  if (bits(static_cast<std::uint32_t>(settings.queue_depth)) <= left) return;
  throw BadInput(fmt::format("RTRS cannot address {} chunks of {}; lower queue_depth to {}",
                             settings.queue_depth, format_size(settings.chunk_size), 1 << left));
}

Codec one_of(std::string_view what, int& number, int most, int present, const Context& context) {
  return checked(integer(number, 0, most - 1), [what, &number, present, &context] {
    if (context.scenario.lenient || number < present) return;
    throw BadInput(
        fmt::format("there is no {0} {1}; they count from 0, or set {0}s: {2}", what, number, number + 1));
  });
}

Keys client_keys(ClientSettings& client, bool lenient) {
  const auto enough_paths = [&client, lenient] {
    if (lenient || client.devices <= client.paths) return;
    throw BadInput(fmt::format("more devices than paths; raise 'paths' to {}", client.devices));
  };
  return {
      {"implementation", word(client.implementation, implementations),
       "This stack, or the kernel's (rxe only)"},
      {"paths", integer(client.paths, 1, max_paths), "Paths of the session"},
      {"devices", checked(integer(client.devices, 1, max_paths), enough_paths),
       "Devices that the paths share; by default each has its own"},
      {"ipv6", flag(client.ipv6), "Use IPv6 addresses"},
      {"io_connections", integer(client.io_connections, 1, 64), "IO connections of each path"},
      {"poll_connections", integer(client.poll_connections, 0, 64), "Polled connections of each path"},
      {"invalidate_reads", flag(client.invalidate_reads), "Have the server revoke each read buffer's key"},
      {"number_requests", flag(client.number_requests),
       "Send sequence numbers and epochs, as the kernel cannot"},
      {"policy", policy_codec(client.policy), "How a path is chosen"},
      {"connect_timeout", duration(client.connect_timeout, 1ms), "The limit on each wait of a handshake"},
      {"reconnect_delay", duration(client.reconnect_delay), "The pause before each reconnect"},
      {"max_reconnect_attempts", integer(client.max_reconnect_attempts, -1, 9999), "-1 for no limit"},
      {"heartbeat_interval", duration(client.heartbeat_interval, 1ms), "Time between heartbeats"},
      {"heartbeat_misses", integer(client.heartbeat_misses, 1, 1000),
       "Silent intervals that a path survives"},
  };
}

}  // namespace

Keys server_keys(ServerSettings& server) {
  const auto power_of_two = [&server] {
    if (std::has_single_bit(server.chunk_size)) return;
    throw BadInput(fmt::format("chunk_size must be a power of two; use {}",
                               format_size(std::bit_ceil(server.chunk_size))));
  };
  return {
      {"implementation", word(server.implementation, implementations),
       "This stack, or the kernel's (rxe only)"},
      {"queue_depth", integer(server.queue_depth, 1, 32768), "Chunks for each session"},
      {"chunk_size", checked(size(server.chunk_size, 8192, 1U << 24), power_of_two),
       "A power of two; a request carries up to 4KiB less"},
      {"always_invalidate", flag(server.always_invalidate), "Revoke a chunk's key while it is served"},
      {"heartbeat_interval", duration(server.heartbeat_interval, 1ms), "Time between heartbeats"},
      {"heartbeat_misses", integer(server.heartbeat_misses, 1, 1000),
       "Silent intervals that a path survives"},
      {"handshake_timeout", duration(server.handshake_timeout, 1ms), "How long a half-open path may stay"},
      {"max_sessions", integer(server.max_sessions, 0, 256), "More are refused; 0 for no limit"},
      {"max_connections", integer(server.max_connections, 0, 8192), "More are refused; 0 for no limit"},
      {"max_memory", size(server.max_memory, 0, 1U << 31), "For the chunks of all paths; 0 for no limit"},
      {"read_only", flag(server.read_only), "RNBD: no file can be opened for writing"},
      {"in_memory", flag(server.in_memory), "RNBD: the files are in tmpfs"},
      {"lie", word(server.lie, lies), "RNBD: what it gets wrong when a device is opened"},
  };
}

Codec server_codec(ServerSettings& settings, const ServerSettings& base) {
  return checked(record(settings, base, server_keys), [&settings] { check_geometry(settings); });
}

Codec client_codec(ClientSettings& settings, const Context& context) {
  return record(settings, {},
                [&context](ClientSettings& client) { return client_keys(client, context.scenario.lenient); });
}

Codec policy_codec(Policy& policy) {
  return word(policy, policies);
}

Codec side_codec(Side& side) {
  return word(side, sides, Side::client);
}

std::string no_such_path(int path) {
  return fmt::format("there is no path {}; paths count from 0, or set client: {{paths: {}}}", path, path + 1);
}

// A lenient scenario may name any path, since shrinking takes paths away. Numbers then wrap round.
Codec path_codec(int& path, const Context& context) {
  return checked(integer(path, 0, max_paths - 1), [&path, &context] {
    if (context.scenario.lenient || path < context.scenario.all_paths()) return;
    throw BadInput(no_such_path(path));
  });
}

// These wrap round in a lenient scenario too.
Key client_key(int& client, const Context& context) {
  return {"client", one_of("client", client, max_paths, context.scenario.clients, context),
          "Which client, from 0"};
}

Key server_key(int& server, const Context& context) {
  return {"server", one_of("server", server, max_servers, context.scenario.servers, context),
          "Which server, from 0"};
}

void require_service(Service service, std::string_view what, const Context& context) {
  if (context.scenario.lenient || context.scenario.service == service) return;
  throw BadInput(service == Service::rnbd
                     ? fmt::format("only RNBD has {}; set service: rnbd", what)
                     : fmt::format("RNBD has no {}; remove it, or 'service: rnbd'", what));
}

}  // namespace verbstorm::scenario::format
