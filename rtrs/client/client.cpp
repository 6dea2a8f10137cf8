#include <rtrs/client.hpp>

#include <algorithm>
#include <cctype>

#include "rtrs/client/session.hpp"

namespace rtrs {
namespace {

constexpr rt::Label client_label{.side = rt::Side::client};

// Each row is a policy's name, number and short name.
constexpr std::string_view policy_names[][3] = {
    {"round-robin", "0", "rr"}, {"min-inflight", "1", "mi"}, {"min-latency", "2", "ml"}};

Result<> validate(const ClientOptions& options) {
  const Duration zero{};
  if (!wire::valid_name(options.name)) {
    return failure(EINVAL, "a session's name has 1 to 254 characters, with no '/' or '.'");
  }
  if (options.paths.empty()) return failure(EINVAL, "a session needs a path");
  if (options.io_connections == 0) return failure(EINVAL, "io_connections must be at least 1");
  if (std::uint64_t{options.io_connections} + options.polled_connections >= wire::max_connections) {
    return failure(EINVAL, "a path has at most 4096 connections");
  }
  // Well inside the 512 receives that the kernel's server posts on a service connection.
  if (options.service_depth == 0 || options.service_depth > 256) {
    return failure(EINVAL, "service_depth must be 1 to 256");
  }
  if (options.connect_timeout <= zero || options.heartbeat_interval <= zero) {
    return failure(EINVAL, "connect_timeout and heartbeat_interval must be positive");
  }
  if (std::min({options.disconnect_timeout, options.reconnect_delay, options.reconnect_backoff}) < zero) {
    return failure(EINVAL, "a delay cannot be negative");
  }
  if (options.max_reconnect_attempts < -1)
    return failure(EINVAL, "max_reconnect_attempts must be -1 or more");
  return {};
}

}  // namespace

std::string_view name(Policy policy) {
  return policy_names[static_cast<std::size_t>(policy)][0];
}

Result<Policy> parse_policy(std::string_view text) {
  const auto matches = [&](std::string_view word) {
    return std::ranges::equal(text, word, {}, [](unsigned char letter) { return std::tolower(letter); });
  };
  for (std::size_t number = 0; number < std::size(policy_names); ++number) {
    if (std::ranges::any_of(policy_names[number], matches)) return static_cast<Policy>(number);
  }
  return failure(EINVAL, "a policy is round-robin, min-inflight or min-latency");
}

Permit& Permit::operator=(Permit&& other) noexcept {
  if (this == &other) return *this;
  reset();
  session_ = std::move(other.session_);
  id_ = other.id_;
  return *this;
}

void Permit::reset() {
  if (const auto session = std::move(session_)) session->put_permit(id_);
}

Memory& Memory::operator=(Memory&& other) noexcept {
  if (this == &other) return *this;
  reset();
  session_ = std::move(other.session_);
  bytes_ = other.bytes_;
  id_ = other.id_;
  return *this;
}

void Memory::reset() {
  if (const auto session = std::move(session_)) session->forget_memory(id_);
  bytes_ = {};
}

Result<std::unique_ptr<Client>> Client::open(ClientOptions options) {
  RTRS_TRY(validate(options));
  const rt::LabelScope label(client_label);
  std::unique_ptr<Client> client(new Client(std::make_shared<client::Session>(std::move(options))));
  RTRS_TRY(client->session_->open());
  return client;
}

Client::Client(std::shared_ptr<client::Session> session) : session_(std::move(session)) {}

Client::~Client() {
  close();
}

void Client::close() {
  const rt::LabelScope label(client_label);
  session_->close();
}

SessionLimits Client::limits() const {
  return session_->limits();
}

Result<Permit> Client::get_permit(Lane lane) {
  return take_permit(lane, true);
}

Result<Permit> Client::try_permit(Lane lane) {
  return take_permit(lane, false);
}

Result<Permit> Client::take_permit(Lane lane, bool wait) {
  return session_->get_permit(lane, wait).map([this](std::uint32_t id) {
    Permit permit;
    permit.session_ = session_;
    permit.id_ = id;
    return permit;
  });
}

Result<> Client::write(const Permit& permit, std::span<const std::byte> header,
                       std::span<const WriteSegment> data, Completion done) {
  if (permit.session_ != session_) return failure(EINVAL, "the permit is empty or another client's");
  return session_->submit(permit.id_, header, data, std::move(done));
}

Result<> Client::read(const Permit& permit, std::span<const std::byte> header,
                      std::span<const ReadSegment> data, Completion done) {
  if (permit.session_ != session_) return failure(EINVAL, "the permit is empty or another client's");
  return session_->submit(permit.id_, header, data, std::move(done));
}

Result<std::size_t> Client::poll(unsigned index) {
  return session_->poll(index);
}

Result<Memory> Client::register_memory(std::span<std::byte> bytes) {
  return session_->register_memory(bytes).map([&](std::uint32_t id) {
    Memory memory;
    memory.session_ = session_;
    memory.bytes_ = bytes;
    memory.id_ = id;
    return memory;
  });
}

Result<PathId> Client::add_path(const PathAddress& address) {
  return session_->add_path(address);
}

Result<> Client::remove_path(PathId path) {
  return session_->remove_path(path);
}

Result<> Client::disconnect_path(PathId path) {
  return session_->find_path(path).map([](const auto& found) { found->disconnect(); });
}

Result<> Client::reconnect_path(PathId path) {
  return session_->find_path(path).and_then([](const auto& found) { return found->reconnect(); });
}

std::vector<ClientPathInfo> Client::paths() const {
  std::vector<ClientPathInfo> infos;
  for (const auto& path : session_->paths()) infos.push_back(path->info());
  return infos;
}

void Client::reset_statistics() {
  for (const auto& path : session_->paths()) path->reset_statistics();
}

Policy Client::policy() const {
  return session_->policy();
}

void Client::set_policy(Policy policy) {
  session_->set_policy(policy);
}

void Client::set_max_reconnect_attempts(int attempts) {
  session_->set_max_reconnect_attempts(attempts);
}

}  // namespace rtrs
