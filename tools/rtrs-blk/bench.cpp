#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <random>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "tools/rtrs-blk/commands.hpp"
#include "tools/rtrs-blk/options.hpp"
#include "tools/rtrs-blk/remote.hpp"
#include "tools/rtrs-blk/stop.hpp"

namespace verbstorm::blk {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct BenchSettings {
  RemoteSettings remote;
  std::string mix = "read";
  std::uint64_t size = 4096;
  rtrs::Duration time = std::chrono::seconds(5);
  std::string json;
};

struct Measurement {
  std::uint64_t requests = 0;
  double seconds = 0;
};

struct alignas(64) Lane {
  std::mt19937_64 random;
  std::uint64_t requests = 0;
};

void check(const BenchSettings& settings, const rtrs::rnbd::DeviceInfo& info) {
  const std::uint64_t largest = std::min<std::uint64_t>(info.max_io_size, info.size);
  if (settings.size == 0 || settings.size % info.block_size != 0 || settings.size > largest) {
    throw BadInput(fmt::format("--size must be a multiple of {} and at most {} on this device",
                               info.block_size, largest));
  }
  if (settings.remote.depth > info.queue_depth) {
    throw BadInput(fmt::format("--depth must be at most {} with this server", info.queue_depth));
  }
}

Measurement measure(const BenchSettings& settings, Remote& remote) {
  const std::size_t depth = settings.remote.depth;
  const auto kind = settings.mix == "write" ? Piece::Kind::write : Piece::Kind::read;
  const auto buffer = remote.make_buffer(depth * settings.size);
  std::ranges::generate(buffer, [random = std::minstd_rand()]() mutable { return std::byte(random() >> 8); });
  const std::uint64_t places = remote.info().size / settings.size;
  std::vector<Lane> lanes(depth);
  for (std::size_t lane = 0; lane < depth; ++lane) lanes[lane].random.seed(lane);

  // The clock is read between ticks only: on some machines, reading it costs a system call.
  std::atomic<bool> over{false};
  const auto next = [&](std::size_t lane) -> std::optional<Piece> {
    if (over) return std::nullopt;
    ++lanes[lane].requests;
    return remote.piece(kind, lanes[lane].random() % places * settings.size,
                        buffer.subspan(lane * settings.size, settings.size));
  };
  const Clock::time_point start = Clock::now();
  const auto outcome = pump(remote.client(), depth, next,
                            [&] { over = Clock::now() - start >= settings.time || stop_requested(); });
  if (!outcome) {
    throw RigBroke(
        fmt::format("cannot {} {}: {}", settings.mix, settings.remote.device, outcome.error().message()));
  }
  Measurement measured{.seconds = Seconds(Clock::now() - start).count()};
  for (const Lane& lane : lanes) measured.requests += lane.requests;
  return measured;
}

void report(const BenchSettings& settings, const Measurement& measured) {
  const double rate = static_cast<double>(measured.requests) / measured.seconds;
  // Little's law, since every lane always has a request in flight.
  const double latency_us = 1e6 * static_cast<double>(settings.remote.depth) / rate;
  fmt::print(
      "{} random {}s at depth {}: {:.0f} requests/s, {:.1f} MiB/s, mean latency {:.0f} us ({} in {:.1f} s)\n",
      format_size(settings.size), settings.mix, settings.remote.depth, rate,
      rate * static_cast<double>(settings.size) / (1 << 20), latency_us, measured.requests, measured.seconds);
  if (settings.json.empty()) return;
  write_file(
      settings.json,
      fmt::format(R"({{"version": 1, "mix": "{}", "size": {}, "depth": {}, "requests": {}, "seconds": {}}})"
                  "\n",
                  settings.mix, settings.size, settings.remote.depth, measured.requests, measured.seconds));
}

int bench(const BenchSettings& settings) {
  if (!settings.json.empty()) require_writable(std::filesystem::absolute(settings.json).parent_path());
  using rtrs::rnbd::Access;
  Remote remote(settings.remote, settings.mix == "write" ? Access::read_write : Access::read_only);
  check(settings, remote.info());
  report(settings, measure(settings, remote));
  return 0;
}

}  // namespace

void define_bench(cli::Command command) {
  auto& settings = command.make<BenchSettings>();
  add_remote_options(command, settings.remote);
  command.choice("--mix", {"read", "write"}, "Writes destroy the device's contents (default read)",
                 settings.mix);
  command.option("--size", "SIZE", "Of each request (default 4KiB)",
                 [&](const std::string& text) { settings.size = parse_size(text); });
  command.option("--time", "TIME", "How long to run (default 5s)",
                 [&](const std::string& text) { settings.time = parse_positive_duration(text); });
  command.option("--json", "FILE", "Also write the result here", settings.json);
  command.example("rtrs-blk bench --path 192.0.2.1 --mix write --size 64KiB --depth 32 scratch.img");
  command.action([&settings] { return bench(settings); });
}

}  // namespace verbstorm::blk
