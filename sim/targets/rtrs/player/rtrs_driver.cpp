#include "sim/targets/rtrs/player/rtrs_driver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/targets/rtrs/player/application.hpp"
#include "sim/targets/rtrs/player/probes.hpp"

namespace verbstorm::scenario {
namespace {

int number_of(const Addresses& addresses, const rtrs::PathAddress& address) {
  const auto found = std::ranges::find(addresses, address.destination, &rtrs::PathAddress::destination);
  return found == addresses.end() ? -1 : static_cast<int>(found - addresses.begin());
}

rtrs::Policy translate(Policy policy) {
  constexpr rtrs::Policy policies[] = {rtrs::Policy::round_robin, rtrs::Policy::min_inflight,
                                       rtrs::Policy::min_latency};
  return policies[static_cast<std::size_t>(policy)];
}

void link_changed(Referee& referee, int client, rtrs::LinkEvent event) {
  const std::lock_guard guard(referee);
  referee.links.client_event(client, event == rtrs::LinkEvent::reconnected);
  referee.stir();
}

class RtrsChannel final : public Channel {
 public:
  RtrsChannel(rtrs::Client& client, rtrs::Lane lane, const Io& io, std::span<std::byte> bytes,
              Referee& referee)
      : client_(client),
        referee_(referee),
        lane_(lane),
        segments_(static_cast<std::size_t>(std::max(io.segments, 1))),
        header_(io.header) {
    // If registration fails, the data is copied.
    if (!io.zero_copy || bytes.empty()) return;
    if (auto memory = client.register_memory(bytes)) memory_ = std::move(*memory);
  }

  int submit(const Transfer& transfer, bool may_wait, std::function<void(int)> done) override {
    const auto permit = may_wait ? client_.get_permit(lane_) : client_.try_permit(lane_);
    if (!permit) return permit.error().code;
    const Order order{transfer.id, transfer.offset, static_cast<std::uint32_t>(transfer.data.size()),
                      transfer.write};
    static_assert(sizeof order == Io::least_header);
    std::memcpy(header_.data(), &order, sizeof order);
    fill_pattern(std::span(header_).subspan(sizeof order), header_.size(), order.id);
    const int error =
        code(transfer.write ? client_.write(*permit, header_, cut(transfer.data, written_), std::move(done))
                            : client_.read(*permit, header_, cut(transfer.data, read_), std::move(done)));
    if (error != 0 && error != ECONNABORTED && fits(transfer))
      Probing{referee_}.expect("a request within the session's limits", error, 0);
    return error;
  }

  [[nodiscard]] bool polled() const override { return lane_.kind == rtrs::Lane::Kind::polled; }
  bool poll() override { return client_.poll(lane_.index).value_or(0) > 0; }

 private:
  // Limits only ever fall, so it fitted before too.
  [[nodiscard]] bool fits(const Transfer& transfer) const {
    const rtrs::SessionLimits limits = client_.limits();
    return transfer.data.size() <= limits.max_io_size && header_.size() <= limits.max_header_size &&
           segments_ <= limits.max_segments;
  }

  template <typename Segment>
  std::span<const Segment> cut(std::span<std::byte> data, std::vector<Segment>& room) const {
    const std::size_t count = std::min(segments_, data.size());
    room.resize(count);
    for (std::size_t at = 0; at < count; ++at) {
      const std::size_t begin = data.size() * at / count;
      const std::size_t end = data.size() * (at + 1) / count;
      room[at] = {data.subspan(begin, end - begin), memory_.bytes().empty() ? nullptr : &memory_};
    }
    return room;
  }

  rtrs::Client& client_;
  Referee& referee_;
  rtrs::Lane lane_;
  std::size_t segments_;
  std::vector<std::byte> header_;
  std::vector<rtrs::WriteSegment> written_;
  std::vector<rtrs::ReadSegment> read_;
  rtrs::Memory memory_;
};

class RtrsClient final : public ClientDriver {
 public:
  RtrsClient(std::shared_ptr<rtrs::Client> client, const Addresses& addresses, const ClientSettings& settings,
             Referee& referee)
      : client_(std::move(client)),
        addresses_(addresses),
        settings_(settings),
        referee_(referee),
        polled_(static_cast<unsigned>(settings.poll_connections)) {}

  void close() override {
    client_->close();
    probe_closed(*client_, addresses_.front(), {referee_});
  }
  void probe(Probe::Kind kind, const Probing& probing) override {
    if (kind == Probe::Kind::calls) probe_calls(*client_, settings_, probing);
    if (kind == Probe::Kind::state) probe_state(*client_, settings_);
  }
  void set_policy(Policy policy) override { client_->set_policy(translate(policy)); }

  int control(PathControl::Verb verb, int path) override {
    using enum PathControl::Verb;
    if (verb == add_path) return code(client_->add_path(addresses_[static_cast<std::size_t>(path)]));
    for (const rtrs::ClientPathInfo& info : client_->paths()) {
      if (number_of(addresses_, info.address) != path) continue;
      if (verb == remove_path) return code(client_->remove_path(info.id));
      return code(verb == disconnect ? client_->disconnect_path(info.id) : client_->reconnect_path(info.id));
    }
    return ENOENT;
  }

  std::vector<PathView> paths() override {
    std::vector<PathView> views;
    for (const rtrs::ClientPathInfo& info : client_->paths()) {
      views.push_back({number_of(addresses_, info.address), info.state == rtrs::PathState::connected,
                       info.state == rtrs::PathState::closed, info.traffic.reads, info.traffic.writes,
                       info.inflight, info.failovers, info.reconnects, info.failed_reconnects});
    }
    return views;
  }

  std::unique_ptr<Channel> channel(const Io& io, std::span<std::byte> memory) override {
    rtrs::Lane lane = io.via == Io::Via::admin ? rtrs::Lane::service() : rtrs::Lane::io();
    if (io.via == Io::Via::polled && polled_ > 0)
      lane = rtrs::Lane::polled(polled_channels_.fetch_add(1) % polled_);
    return std::make_unique<RtrsChannel>(*client_, lane, io, memory, referee_);
  }

  std::size_t missing_permits() override {
    const std::size_t depth = client_->limits().queue_depth;
    std::vector<rtrs::Permit> permits;
    permits.reserve(depth);
    while (permits.size() < depth) {
      auto permit = client_->try_permit();
      if (!permit) return permit.error().code == EAGAIN ? depth - permits.size() : 0;
      permits.push_back(std::move(*permit));
    }
    return 0;
  }

 private:
  std::shared_ptr<rtrs::Client> client_;
  const Addresses& addresses_;
  const ClientSettings& settings_;
  Referee& referee_;
  unsigned polled_;
  rtrs::rt::Atomic<unsigned> polled_channels_;
};

class RtrsServer final : public ServerDriver {
 public:
  RtrsServer(std::shared_ptr<rtrs::Server> server, const Addresses& addresses, const ServerSettings& settings)
      : server_(std::move(server)), addresses_(addresses), settings_(settings) {}

  void close() override { server_->close(); }
  bool close_too() override {
    close();
    return empty();
  }

  int disconnect(int path) override {
    int error = ENOENT;
    for (const rtrs::ServerPathInfo& info : server_->paths()) {
      if (number_of(addresses_, info.address) == path && server_->disconnect_path(info.id)) error = 0;
    }
    return error;
  }

  std::vector<PathView> paths() override {
    std::vector<PathView> views;
    for (const rtrs::ServerPathInfo& info : server_->paths()) {
      views.push_back({.number = number_of(addresses_, info.address),
                       .connected = info.state == rtrs::PathState::connected,
                       .reads = info.traffic.reads,
                       .writes = info.traffic.writes,
                       .inflight = info.inflight});
    }
    return views;
  }

  bool empty() override {
    const rtrs::ServerUsage usage = server_->usage();
    return usage.sessions == 0 && usage.connections == 0 && usage.memory == 0;
  }

  std::string excess() override {
    const rtrs::ServerUsage usage = server_->usage();
    for (const auto& [limit, held, most] :
         std::initializer_list<std::tuple<const char*, std::size_t, std::size_t>>{
             {"max_sessions", usage.sessions, settings_.max_sessions},
             {"max_connections", usage.connections, settings_.max_connections},
             {"max_memory", usage.memory, settings_.max_memory}}) {
      if (most != 0 && held > most)
        return fmt::format("the server's {} is {}, and it holds {}", limit, most, held);
    }
    return {};
  }

  void probe(Probe::Kind kind, const Probing& probing) override {
    kind == Probe::Kind::state ? probe_state(*server_) : probe_calls(*server_, probing);
  }

 private:
  std::shared_ptr<rtrs::Server> server_;
  const Addresses& addresses_;
  const ServerSettings settings_;
};

class RtrsDriver final : public Driver {
 public:
  RtrsDriver(const Scenario& scenario, Stage& stage)
      : settings_(scenario.client),
        referee_(*stage.referee),
        addresses_(path_addresses(scenario.all_paths(), stage.network)),
        application_(referee_) {}

  tl::expected<std::shared_ptr<ClientDriver>, int> open(const Open& open) override {
    auto client = rtrs::Client::open(client_options(settings_, open, addresses_, referee_));
    if (!client) return tl::unexpected(client.error().code);
    return drive(std::move(*client), addresses_, settings_, referee_);
  }

  tl::expected<std::shared_ptr<ServerDriver>, int> start_server(int number,
                                                                const ServerSettings& settings) override {
    rtrs::ServerOptions options = server_options(number, settings, addresses_);
    application_.attach(number, options);
    auto server = rtrs::Server::open(std::move(options));
    if (!server) return tl::unexpected(server.error().code);
    return drive(std::move(*server), addresses_, settings);
  }

  void set_application(const Application& application) override { application_.behave(application); }

 private:
  const ClientSettings& settings_;
  Referee& referee_;
  Addresses addresses_;
  DiskApplication application_;
};

}  // namespace

Addresses path_addresses(int paths, Network& network) {
  const auto address = [&](int path, Side side) {
    return rtrs::Address::parse("ip:" + network.address({path, side})).value();
  };
  Addresses addresses(static_cast<std::size_t>(paths));
  for (int path = 0; rtrs::PathAddress & ends : addresses) {
    ends = {address(path, Side::client), address(path, Side::server)};
    ++path;
  }
  return addresses;
}

rtrs::ClientOptions client_options(const ClientSettings& settings, const Open& open,
                                   const Addresses& addresses, Referee& referee) {
  const auto first = addresses.begin() + std::ptrdiff_t{open.client} * settings.paths;
  return {
      .name = open.name,
      .paths = {first, first + open.paths},
      .port = port_of(open.server),
      .policy = translate(settings.policy),
      .io_connections = static_cast<unsigned>(settings.io_connections),
      .polled_connections = static_cast<unsigned>(settings.poll_connections),
      .service_depth = service_depth,
      .invalidate_reads = settings.invalidate_reads,
      .number_requests = settings.number_requests,
      .connect_timeout = settings.connect_timeout,
      .disconnect_timeout = disconnect_timeout,
      .heartbeat_interval = settings.heartbeat_interval,
      .heartbeat_misses = static_cast<unsigned>(settings.heartbeat_misses),
      .reconnect_delay = settings.reconnect_delay,
      .reconnect_backoff = {},
      .max_reconnect_attempts = settings.max_reconnect_attempts,
      .on_link = [&referee,
                  client = open.client](rtrs::LinkEvent event) { link_changed(referee, client, event); },
  };
}

rtrs::ServerOptions server_options(int server, const ServerSettings& settings, const Addresses& addresses) {
  rtrs::ServerOptions options{
      .port = port_of(server),
      .queue_depth = static_cast<std::size_t>(settings.queue_depth),
      .chunk_size = settings.chunk_size,
      .always_invalidate = settings.always_invalidate,
      .heartbeat_interval = settings.heartbeat_interval,
      .heartbeat_misses = static_cast<unsigned>(settings.heartbeat_misses),
      .half_open_timeout = settings.handshake_timeout,
      .relisten_interval = relisten_interval,
      .max_memory = std::size_t{16} << 30,  // A run must not depend on the machine.
  };
  if (settings.max_sessions != 0) options.max_sessions = static_cast<std::size_t>(settings.max_sessions);
  if (settings.max_connections != 0)
    options.max_connections = static_cast<std::size_t>(settings.max_connections);
  if (settings.max_memory != 0) options.max_memory = settings.max_memory;
  for (const rtrs::PathAddress& address : addresses) options.listen.push_back(address.destination);
  return options;
}

std::shared_ptr<ClientDriver> drive(std::shared_ptr<rtrs::Client> client, const Addresses& addresses,
                                    const ClientSettings& settings, Referee& referee) {
  return std::make_shared<RtrsClient>(std::move(client), addresses, settings, referee);
}

std::shared_ptr<ServerDriver> drive(std::shared_ptr<rtrs::Server> server, const Addresses& addresses,
                                    const ServerSettings& settings) {
  return std::make_shared<RtrsServer>(std::move(server), addresses, settings);
}

std::unique_ptr<Driver> make_rtrs_driver(const Scenario& scenario, Stage& stage) {
  return std::make_unique<RtrsDriver>(scenario, stage);
}

}  // namespace verbstorm::scenario
