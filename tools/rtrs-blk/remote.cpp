#include "tools/rtrs-blk/remote.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <random>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "tools/rtrs-blk/console.hpp"
#include "tools/rtrs-blk/options.hpp"
#include "tools/rtrs-blk/stop.hpp"

namespace verbstorm::blk {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t page_size = 4096;

rtrs::ClientOptions session_options(const RemoteSettings& settings) {
  rtrs::ClientOptions options = settings.session;
  if (options.paths.empty()) throw BadInput("--path is required: name the server's address");
  options.name = fmt::format("rtrs-blk-{}-{:08x}", ::getpid(), std::random_device()());
  options.reconnect_delay = options.reconnect_backoff = 250ms;
  return options;
}

[[noreturn]] void fail_to_open(const RemoteSettings& settings, const rtrs::Error& error) {
  const std::string_view what = error.what;
  const bool refused = what.find("the device") != std::string_view::npos && error.code != ETIMEDOUT &&
                       error.code != ECONNABORTED && error.code != EPROTO;
  if (refused) {
    throw BadInput(fmt::format("cannot open {}: {}{}", settings.device,
                               std::generic_category().message(error.code),
                               error.code == EPERM ? " (another client may have it open for writing)" : ""));
  }
  require_rdma_device();
  if (what == "REJECTED" && (error.code == ENOMEM || error.code == ENOSPC)) {
    throw RigBroke(fmt::format("the server on port {} has no room for another client: {}",
                               settings.session.port, std::generic_category().message(error.code)));
  }
  if (what.starts_with("ibv_reg_mr")) throw RigBroke("cannot lock the session's memory: " + error.message());
  throw RigBroke(
      fmt::format("cannot reach the server on port {}: {}", settings.session.port, error.message()));
}

bool may_pass(const rtrs::Error& error) {
  return error.code == ECONNABORTED || error.code == ENOTCONN;
}

}  // namespace

void add_remote_options(cli::Command& command, RemoteSettings& settings) {
  rtrs::ClientOptions& session = settings.session;
  command.positional("DEVICE", "The device, as the server names it", settings.device,
                     cli::Command::Need::required);
  command.repeated_option("--path", "[SOURCE@]ADDRESS",
                          "The server (required). Repeat it to use several paths",
                          [&](const std::string& text) { session.paths.push_back(parse_path(text)); });
  add_port_option(command, session.port);
  command.option("--depth", "N", "Requests in flight (default 16)", [&](const std::string& text) {
    settings.depth = static_cast<std::size_t>(parse_integer(text, 1, UINT16_MAX));
  });
  command.option("--timeout", "TIME", "How long to wait for the server, or for its return (default 30s)",
                 [&](const std::string& text) { session.connect_timeout = parse_positive_duration(text); });
  add_heartbeat_option(command, session.heartbeat_interval);
}

Remote::Remote(const RemoteSettings& settings, rtrs::rnbd::Access access) : settings_(settings) {
  watch_stop_signals();
  auto client = rtrs::rnbd::Client::open(session_options(settings), settings.device, access);
  if (!client) fail_to_open(settings, client.error());
  client_ = std::move(*client);
  info_ = client_->info();
  begin_clean_stops();
}

std::span<std::byte> Remote::make_buffer(std::size_t size) {
  buffer_.resize(size + page_size);
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(buffer_.data()) % page_size;
  const auto bytes = std::span(buffer_).subspan(padding, size);
  if (auto memory = client_->session().register_memory(bytes)) memory_ = std::move(*memory);
  return bytes;
}

Piece Remote::piece(Piece::Kind kind, std::uint64_t offset, std::span<std::byte> bytes) const {
  return {kind, offset, bytes, memory_.bytes().empty() ? nullptr : &memory_};
}

void Remote::read(std::uint64_t offset, std::span<std::byte> bytes, const Moved& moved) {
  persist(fmt::format("read {} from byte {}", settings_.device, offset),
          [&] { return transfer(Piece::Kind::read, offset, bytes, moved); });
}

void Remote::write_and_flush(std::uint64_t offset, std::span<std::byte> bytes, const Moved& moved) {
  persist(fmt::format("write {} from byte {}", settings_.device, offset), [&] {
    return transfer(Piece::Kind::write, offset, bytes, moved).and_then([this] { return flush(); });
  });
}

rtrs::Result<> Remote::transfer(Piece::Kind kind, std::uint64_t offset, std::span<std::byte> bytes,
                                const Moved& moved) {
  const rtrs::rnbd::DeviceInfo now = client_->info();
  std::atomic<std::size_t> taken{0};
  const auto next = [&](std::size_t) -> std::optional<Piece> {
    const std::size_t start = taken.fetch_add(now.max_io_size);
    if (start >= bytes.size()) return std::nullopt;
    return piece(kind, offset + start, bytes.subspan(start, std::min(now.max_io_size, bytes.size() - start)));
  };
  return pump(*client_, std::min(settings_.depth, now.queue_depth), next,
              [&] { moved(std::min(taken.load(), bytes.size())); });
}

rtrs::Result<> Remote::flush() {
  std::optional<Piece> only = Piece{Piece::Kind::flush};
  return pump(
             *client_, 1, [&](std::size_t) { return std::exchange(only, std::nullopt); }, [] {})
      .map_error([](rtrs::Error error) { return rtrs::Error{error.code, "the flush failed"}; });
}

// The whole attempt is repeated after a reopen, since the server may have lost what was not yet flushed.
void Remote::persist(const std::string& action, const std::function<rtrs::Result<>()>& attempt) {
  std::optional<Clock::time_point> lost_at;
  while (true) {
    const std::uint64_t opens = client_->info().opens;
    const rtrs::Result<> outcome = attempt();
    if (outcome && client_->info().opens == opens) break;
    if (!outcome && !may_pass(outcome.error())) {
      throw RigBroke(fmt::format("cannot {}: {}", action, outcome.error().message()));
    }
    if (!lost_at) {
      lost_at = Clock::now();
      say("lost the server; waiting for it");
    }
    if (!sleep_unless_stopped(100ms)) throw Stopped(fmt::format("stopped while waiting to {}", action));
    const rtrs::Result<> open = client_->wait_until_open(0s);
    if (Clock::now() - *lost_at > settings_.session.connect_timeout) {
      throw RigBroke(fmt::format("cannot {}: gave up after {}{}", action,
                                 format_duration(settings_.session.connect_timeout),
                                 open ? "" : ": " + open.error().message()));
    }
  }
  if (lost_at) say("resumed");
}

}  // namespace verbstorm::blk
