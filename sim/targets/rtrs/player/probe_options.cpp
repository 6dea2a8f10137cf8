#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <rtrs/rnbd.hpp>

#include "sim/targets/rtrs/player/probes.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"

namespace verbstorm::scenario {
namespace {

// No device has it, so options that are accepted fail there. Only the simulator is asked to find that out.
rtrs::Address nowhere() {
  return rtrs::Address::parse("ip:203.0.113.1").value();
}

// A change to options that are sound, and whether they still are.
template <typename Options>
struct OptionCase {
  const char* what;
  void (*change)(Options&);
  bool sound = false;
};

using C = rtrs::ClientOptions;
constexpr OptionCase<C> client_cases[] = {
    {"a session with no name", [](C& o) { o.name.clear(); }},
    {"a name with a dot", [](C& o) { o.name = "a.b"; }},
    {"a name of 255 characters", [](C& o) { o.name.assign(255, 'n'); }},
    {"a name of 254 characters", [](C& o) { o.name.assign(254, 'n'); }, true},
    {"a session with no path", [](C& o) { o.paths.clear(); }},
    {"no IO connection", [](C& o) { o.io_connections = 0; }},
    {"4097 connections", [](C& o) { o.polled_connections = 4095; }},
    {"4096 connections", [](C& o) { o.io_connections = 4095; }, true},
    {"a service_depth of 0", [](C& o) { o.service_depth = 0; }},
    {"a service_depth of 257", [](C& o) { o.service_depth = 257; }},
    {"a service_depth of 256", [](C& o) { o.service_depth = 256; }, true},
    {"a connect_timeout of 0", [](C& o) { o.connect_timeout = {}; }},
    {"a heartbeat_interval of 0", [](C& o) { o.heartbeat_interval = {}; }},
    {"a negative delay", [](C& o) { o.reconnect_delay = -1ns; }},
    {"a max_reconnect_attempts of -2", [](C& o) { o.max_reconnect_attempts = -2; }},
};

using S = rtrs::ServerOptions;
constexpr OptionCase<S> server_cases[] = {
    {"a server with no on_request", [](S& o) { o.on_request = nullptr; }},
    {"a server with no address", [](S& o) { o.listen.clear(); }},
    {"an empty address to listen on", [](S& o) { o.listen.emplace_back(); }},
    {"a queue_depth of 0", [](S& o) { o.queue_depth = 0; }},
    {"chunks of 4 KiB", [](S& o) { o.chunk_size = 4096; }},
    {"chunks of 12 KiB", [](S& o) { o.chunk_size = 12288; }},
    {"more than 256 MiB of chunks", [](S& o) { o.queue_depth = 2049; }},
    {"256 MiB of chunks", [](S& o) { o.queue_depth = 2048; }, true},
    {"a half_open_timeout of 0", [](S& o) { o.half_open_timeout = {}; }},
    {"a negative name_timeout", [](S& o) { o.name_timeout = -1ns; }},
    {"a name_timeout of 0", [](S& o) { o.name_timeout = {}; }, true},
    {"a max_memory that holds no path", [](S& o) { o.max_memory = o.queue_depth * o.chunk_size - 1; }},
    {"a max_memory that holds one path", [](S& o) { o.max_memory = o.queue_depth * o.chunk_size; }, true},
};

template <typename End, typename Options>
void try_options(std::span<const OptionCase<Options>> cases, const Options& sound, const Probing& probing) {
  for (const OptionCase<Options>& each : cases) {
    Options options = sound;
    each.change(options);
    if (each.sound && !probing.referee.simulated()) continue;
    const bool refused = code(End::open(std::move(options))) == EINVAL;
    std::unique_lock guard(probing.referee);
    const bool faults_may_say_so = probing.referee.excuses.disturbed;
    guard.unlock();
    if (!each.sound || !faults_may_say_so)
      probing.expect(each.what, refused ? EINVAL : 0, each.sound ? 0 : EINVAL);
  }
}

void probe_names(const Probing& probing) {
  using namespace std::string_view_literals;
  constexpr std::pair<std::string_view, int> paths[] = {{"ip:192.0.2.1", 0},
                                                        {"ip:192.0.2.1@ip:192.0.2.2", 0},
                                                        {"ip:0.0.0.0", 0},
                                                        {"ip:::", 0},
                                                        {"ip:fe80::1", 0},
                                                        {"gid:fe80::1", 0},
                                                        {"ip:fe80::1%7", 0},
                                                        {"gid:fe80::1@gid:fe80::2", 0},
                                                        {"192.0.2.1", EPROTONOSUPPORT},
                                                        {"ip:192.0.2.1:80", EINVAL},
                                                        {"ip:192.0.2.1\0"sv, EINVAL},
                                                        {"ip:fe80::1%0", EINVAL},
                                                        {"gid:192.0.2.1", EINVAL},
                                                        {"ip:x@ip:192.0.2.1", EINVAL},
                                                        {"ip:::1@ip:192.0.2.1", EINVAL}};
  std::vector<rtrs::PathAddress> earlier;
  for (const auto& [text, due] : paths) {
    const auto path = rtrs::PathAddress::parse(text);
    if (path) earlier.push_back(*path);
    if (path && std::ranges::any_of(earlier, [&](const auto& other) {
          return (other == *path) != (&other == &earlier.back());
        }))
      probing.referee.report("wrong-data",
                             fmt::format("the path {} is equal to another, or not to itself", text));
    probing.expect(fmt::format("the path {}", text.data()), code(path), due);
    if (path && path->to_string() != text)
      probing.referee.report("wrong-data",
                             fmt::format("the path {} reads back as {}", text, path->to_string()));
  }
  for (const rtrs::Policy policy :
       {rtrs::Policy::round_robin, rtrs::Policy::min_inflight, rtrs::Policy::min_latency})
    probing.expect(name(policy), rtrs::parse_policy(name(policy)) == policy ? 0 : EINVAL, 0);
  probing.expect("a policy that is not there", code(rtrs::parse_policy("fastest")), EINVAL);
}

}  // namespace

void probe_options(const Probing& probing) {
  probe_names(probing);
  const C client{.name = "probe", .paths = {{nowhere(), nowhere()}}, .reconnect_backoff = {}};
  for (const std::string& device : {std::string(), std::string(2, '\0')})
    probing.expect("a device with no name", code(rtrs::rnbd::Client::open(client, device, {})), EINVAL);
  probing.expect("an export of no folder", code(rtrs::rnbd::Server::open({.max_memory = 0}, {})), ENOENT);
  try_options<rtrs::Client, C>(client_cases, client, probing);
  try_options<rtrs::Server, S>(server_cases,
                               {.listen = {nowhere()},
                                .max_memory = std::size_t{1} << 30,
                                .on_request = [](rtrs::Request /*request*/) {}},
                               probing);
}

}  // namespace verbstorm::scenario
