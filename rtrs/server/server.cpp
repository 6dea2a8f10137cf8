#include <rtrs/server.hpp>

#include <algorithm>
#include <bit>

#include "rtrs/server/listener.hpp"

namespace rtrs {
namespace {

constexpr rt::Label server_label{.side = rt::Side::server};

Result<> validate(const ServerOptions& options) {
  if (!options.on_request) return failure(EINVAL, "a server needs on_request");
  if (std::ranges::any_of(options.listen, &Address::empty))
    return failure(EINVAL, "a listening address is empty");
  if (options.queue_depth == 0 || options.queue_depth > 65535)
    return failure(EINVAL, "queue_depth must be 1 to 65535");
  if (options.chunk_size < 2 * server::max_header_size || !std::has_single_bit(options.chunk_size)) {
    return failure(EINVAL, "chunk_size must be a power of two, and at least 8 KiB");
  }
  if (wire::bits(options.queue_depth) + wire::bits(options.chunk_size) > wire::payload_bits) {
    return failure(EINVAL,
                   "queue_depth, rounded up to a power of two, times chunk_size must be at most 256 MiB");
  }
  if (std::min({options.heartbeat_interval, options.half_open_timeout, options.relisten_interval}) <=
      Duration{}) {
    return failure(EINVAL, "heartbeat_interval, half_open_timeout and relisten_interval must be positive");
  }
  if (options.name_timeout < Duration{}) return failure(EINVAL, "name_timeout cannot be negative");
  if (options.listen.empty()) {
    return failure(EINVAL,
                   "set listen to an address such as \"ip:192.0.2.1\", or to \"ip:0.0.0.0\" or \"ip:::\" for "
                   "every one; whoever can reach it is a client");
  }
  if (options.max_memory < options.queue_depth * options.chunk_size)
    return failure(EINVAL, "max_memory must hold one path, which is queue_depth times chunk_size");
  return {};
}

}  // namespace

Request::Request(Request&& other) noexcept : operation_(std::exchange(other.operation_, nullptr)) {}

Request& Request::operator=(Request&& other) noexcept {
  if (this == &other) return *this;
  reply(EIO);
  operation_ = std::exchange(other.operation_, nullptr);
  return *this;
}

Request::~Request() {
  reply(EIO);
}

ServerSession& Request::session() const {
  return operation_->path->session().shared;
}

PathId Request::path() const {
  return operation_->path->id();
}

std::size_t Request::id() const {
  return operation_->chunk;
}

Direction Request::direction() const {
  return operation_->direction();
}

std::span<const std::byte> Request::header() const {
  return operation_->user_header;
}

std::span<std::byte> Request::data() const {
  return operation_->data;
}

void Request::reply(int error) {
  server::Operation* const operation = std::exchange(operation_, nullptr);
  if (operation != nullptr)
    operation->path->reply(*operation, error >= 0 && error <= wire::max_errno ? error : EIO);
}

Result<std::unique_ptr<Server>> Server::open(ServerOptions options) {
  RTRS_TRY(validate(options));
  const rt::LabelScope label(server_label);
  std::unique_ptr<Server> server(new Server(std::make_unique<server::Listener>(std::move(options))));
  RTRS_TRY(server->listener_->open());
  return server;
}

Server::Server(std::unique_ptr<server::Listener> listener) : listener_(std::move(listener)) {}

Server::~Server() {
  close();
}

void Server::close() {
  const rt::LabelScope label(server_label);
  listener_->close();
}

std::vector<ServerPathInfo> Server::paths() const {
  return listener_->registry().paths();
}

ServerUsage Server::usage() const {
  return listener_->registry().usage();
}

void Server::reset_statistics() {
  listener_->registry().reset_statistics();
}

Result<> Server::disconnect_path(PathId path) {
  return listener_->registry().disconnect(path);
}

}  // namespace rtrs
