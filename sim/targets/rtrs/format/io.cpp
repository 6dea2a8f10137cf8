#include <fmt/format.h>

#include <algorithm>

#include "sim/core/units.hpp"
#include "sim/targets/rtrs/format/grammar.hpp"

namespace verbstorm::scenario::format {
namespace {

constexpr std::string_view mixes[] = {"write", "read",    "both",         "durable_write",
                                      "flush", "discard", "write_zeroes", "any"};
constexpr std::string_view io_errors[] = {"none", "allowed", "all"};
constexpr std::string_view io_ends[] = {"wait_io"};
constexpr std::string_view vias[] = {"io", "admin", "polled"};

Codec until_codec(Io::Until& until) {
  Codec codec = word(until, io_ends, Io::Until::wait_io);
  codec.write = [&until, write = codec.write] { return until == Io::Until::count ? Node{} : write(); };
  return codec;
}

void check_fits(const Io& io, const Context& context) {
  if ((io.count != Io{}.count) + (io.length != Duration::zero()) + (io.until != Io::Until::count) > 1)
    throw BadInput("count, for and until each say when the load ends; give one of them");
  const std::uint32_t room =
      std::max(context.largest_chunk, context.scenario.server.chunk_size) - header_room;
  if (io.mix > Io::Mix::both || io.at) require_service(Service::rnbd, io.at ? "'at'" : "this mix", context);
  if (io.segments != 1 || io.header != Io::least_header)
    require_service(Service::rtrs, "'segments' or 'header'", context);
  const bool carries_data = io.mix < Io::Mix::flush || io.mix == Io::Mix::any;
  if (io.size <= room || !carries_data || io.errors != Io::Errors::none || context.scenario.lenient) return;
  throw BadInput(
      fmt::format("a request carries at most {}; raise the server's chunk_size, or add 'errors: all'",
                  format_size(room)));
}

}  // namespace

Codec io_codec(Io& action, const Context& context) {
  const auto bind = [&context](Io& io) {
    return Keys{
        {"count", integer(io.count, 1, 100'000'000), "Requests in all"},
        {"size", size(io.size, 0, 1U << 24), "Bytes of data in each"},
        {"depth", integer(io.depth, 1, 4096), "Requests in flight at once"},
        {"mix", word(io.mix, mixes), "Which way the data goes"},
        {"segments", integer(io.segments, 1, 128), "Pieces that each buffer is cut into"},
        {"zero_copy", flag(io.zero_copy), "Use registered memory"},
        {"via", word(io.via, vias), "Which connections carry it"},
        {"wait", flag(io.wait), "False returns once depth requests are in flight"},
        {"errors", word(io.errors, io_errors), "How many requests are expected to fail"},
        {"for", duration(io.length, 1ms), "Go on for this long, in place of a count"},
        {"until", until_codec(io.until), "Go on in the background until that step, in place of a count"},
        {"max_latency", duration(io.max_latency, 1us), "No request may take longer"},
        client_key(io.client, context),
        {"header", size(io.header, Io::least_header, 65535), "Bytes of user header in each"},
        {"at", maybe(io.at, [](std::uint32_t& at) { return size(at, 0, UINT32_MAX); }),
         "RNBD: where on the device"},
    };
  };
  return checked(record(action, {}, bind, "count"), [&] { check_fits(action, context); });
}

}  // namespace verbstorm::scenario::format
