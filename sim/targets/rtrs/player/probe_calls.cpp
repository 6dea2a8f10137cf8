#include <fmt/core.h>

#include <algorithm>

#include "sim/core/units.hpp"
#include "sim/targets/rtrs/player/endpoints.hpp"
#include "sim/targets/rtrs/player/probes.hpp"

namespace verbstorm::scenario {
namespace {

constexpr rtrs::PathId no_path = 1'000'000;

void probe_requests(rtrs::Client& client, const Probing& probing) {
  const auto permit = client.try_permit();
  if (!permit) return;

  const rtrs::SessionLimits limits = client.limits();
  if (limits.max_io_size > 1 << 20) return;
  std::vector<std::byte> bytes(std::max(limits.max_io_size, limits.max_header_size) + 1);
  const rtrs::Completion done = [](int /*error*/) {};
  const auto write = [&](std::size_t header, const std::vector<rtrs::WriteSegment>& data) {
    return code(client.write(*permit, std::span(bytes).first(header), data, done));
  };
  const rtrs::WriteSegment one_byte{std::span(bytes).first(1)};
  probing.expect("a request with no callback", code(client.write(*permit, {}, {}, nullptr)), EINVAL);
  probing.expect("a header that is too long", write(limits.max_header_size + 1, {}), EMSGSIZE);
  probing.expect("too many segments", write(0, std::vector(limits.max_segments + 1, one_byte)), EMSGSIZE);
  probing.expect("too much data", write(0, {{std::span(bytes).first(limits.max_io_size)}, one_byte}),
                 EMSGSIZE);

  const auto probe_memory = [&](rtrs::Memory& memory) {
    if (!probing.quiet || limits.max_io_size < ServerSettings{}.chunk_size - header_room) return;
    probing.expect("a segment that ends past its memory", write(0, {{std::span(bytes).first(2), &memory}}),
                   EINVAL);
    probing.expect("a segment that lies past its memory",
                   write(0, {{std::span(bytes).subspan(2, 1), &memory}}), EINVAL);
    memory = {};
    probing.expect("a segment in memory that was given back", write(0, {{one_byte.bytes, &memory}}), EINVAL);
  };
  Referee& referee = probing.referee;
  std::unique_lock guard(referee);
  referee.regions.lent(bytes.data());
  guard.unlock();
  if (auto memory = client.register_memory(std::span(bytes).first(1))) probe_memory(*memory);
  guard.lock();
  referee.regions.taken_back(bytes.data());
}

void probe_service_depth(rtrs::Client& client, const Probing& probing) {
  std::vector<rtrs::Permit> permits;
  while (auto permit = client.try_permit(rtrs::Lane::service())) permits.push_back(std::move(*permit));
  probing.expect("more service permits than service_depth", permits.size() > service_depth ? 0 : EAGAIN,
                 EAGAIN);
  // Assigning gives one back, as the check for permits at rest will see.
  if (permits.empty()) return;
  permits.front() = std::move(permits.back());
  probing.expect("a permit that was assigned to", permits.front() ? 0 : EINVAL, 0);
}

bool counts_anything(const rtrs::ServerPathInfo& path) {
  return path.traffic.reads + path.traffic.writes != 0;
}

bool counts_anything(const rtrs::ClientPathInfo& path) {
  return path.traffic.reads + path.traffic.writes + path.zero_copy + path.failovers != 0;
}

template <typename End>
void probe_statistics(End& end, const Probing& probing) {
  end.reset_statistics();
  if (probing.quiet &&
      std::ranges::any_of(end.paths(), [](const auto& path) { return counts_anything(path); }))
    probing.referee.report("counter-not-at-rest", "a path counts requests just after reset_statistics");
}

}  // namespace

void Probing::expect(std::string_view mistake, int outcome, int due) const {
  if (outcome == due) return;
  if (outcome == 0)
    return referee.report("missed-refusal",
                          fmt::format("{} was accepted, and {} is due", mistake, errno_name(due)));
  if (due == 0)
    return referee.report("needless-refusal",
                          fmt::format("{} was refused with {}", mistake, errno_name(outcome)));
  referee.report("wrong-error", fmt::format("{} was refused with {}, and {} is due", mistake,
                                            errno_name(outcome), errno_name(due)));
}

int run_probe(const Probe& probe, bool quiet, Referee& referee, Endpoints& endpoints) {
  const auto await = [&](const std::function<bool()>& answered) {
    while (!referee.await(referee.bounds().request, answered, &Clocks::undelayed))
      endpoints.sessions.shake_off_requests(probe.client);
  };
  Probing probing{referee, quiet, await};
  if (probe.kind == Probe::Kind::options) {
    probe_options(probing);
    return 0;
  }
  const rtrs::rt::LabelScope label({rtrs::rt::Side::client});
  const std::shared_ptr<ClientDriver> session = endpoints.sessions.find(probe.client);
  if (!session) return ENOTCONN;
  const std::shared_ptr<ServerDriver> server = endpoints.servers.find(session->opened.server);
  if (probe.kind == Probe::Kind::state) {
    for (Duration pause = 1us; pause < 10ms; pause *= 3) {
      session->probe(probe.kind, probing);
      if (server) server->probe(probe.kind, probing);
      rtrs::rt::runtime().sleep_until(rtrs::rt::now() + pause);
    }
    return 0;
  }
  session->probe(probe.kind, probing);
  if (probe.kind != Probe::Kind::calls || !server) return 0;
  {
    // A request that was given up may still arrive.
    const std::lock_guard guard(referee);
    for (int client = 0; client < max_paths; ++client) probing.quiet &= referee.breaks(client) == 0;
  }
  server->probe(probe.kind, probing);
  return 0;
}

void probe_calls(rtrs::Client& client, const ClientSettings& settings, const Probing& probing) {
  const auto lanes = static_cast<unsigned>(settings.poll_connections);
  const rtrs::Completion done = [](int /*error*/) {};
  probing.expect("a permit for a lane that is not there", code(client.try_permit(rtrs::Lane::polled(lanes))),
                 EINVAL);
  probing.expect("a poll of a lane that is not there", code(client.poll(lanes)), EINVAL);
  probing.expect("a write with an empty permit", code(client.write({}, {}, {}, done)), EINVAL);
  probing.expect("a read with an empty permit", code(client.read({}, {}, {}, done)), EINVAL);
  probing.expect("memory of no size", code(client.register_memory({})), EINVAL);
  probing.expect("a path with no destination", code(client.add_path({})), EINVAL);
  probe_requests(client, probing);
  probe_service_depth(client, probing);
  const std::vector<rtrs::ClientPathInfo> before = client.paths();
  probe_statistics(client, probing);
  if (!probing.quiet) return;
  // A path that is closed makes no attempt of its own.
  for (const rtrs::ClientPathInfo& path : client.paths()) {
    const auto was = std::ranges::find(before, path.id, &rtrs::ClientPathInfo::id);
    if (was->state == rtrs::PathState::closed && path.reconnects + path.failed_reconnects != 0)
      probing.referee.report("counter-not-at-rest", "a path counts reconnects just after reset_statistics");
  }
  for (const rtrs::Result<>& outcome :
       {client.remove_path(no_path), client.disconnect_path(no_path), client.reconnect_path(no_path)})
    probing.expect("control of a path that is not there", code(outcome), ENOENT);
  for (const rtrs::ClientPathInfo& path : client.paths())
    probing.expect("a path that the session has already", code(client.add_path(path.address)), EEXIST);
}

void probe_calls(rtrs::Server& server, const Probing& probing) {
  probing.expect("a disconnect of a path that is not there", code(server.disconnect_path(no_path)), ENOENT);
  probe_statistics(server, probing);
}

void probe_state(rtrs::Client& client, const ClientSettings& settings) {
  std::byte byte{};
  std::ignore = client.register_memory({&byte, 1});
  std::ignore = client.paths();
  std::ignore = client.policy();
  client.set_max_reconnect_attempts(settings.max_reconnect_attempts);
  client.reset_statistics();
}

void probe_state(rtrs::Server& server) {
  std::ignore = server.paths();
  std::ignore = server.usage();
  server.reset_statistics();
}

void probe_closed(rtrs::Client& client, const rtrs::PathAddress& address, const Probing& probing) {
  probing.expect("a permit of a closed client", code(client.try_permit()), ECONNABORTED);
  probing.expect("a new path of a closed client", code(client.add_path(address)), ECONNABORTED);
  probing.expect("control of a closed client's path", code(client.reconnect_path(0)), ECONNABORTED);
}

}  // namespace verbstorm::scenario
