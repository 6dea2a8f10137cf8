#include "sim/targets/rtrs/referee/rest.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbstorm::scenario {
namespace {

std::string unrest(ClientDriver& client) {
  for (const PathView& path : client.paths()) {
    if (path.inflight == 0) continue;
    return fmt::format("path {} counts {} requests in flight, and there are none", path.number,
                       static_cast<std::int64_t>(path.inflight));
  }
  const std::size_t missing = client.missing_permits();
  return missing == 0 ? "" : fmt::format("{} permits are taken, and no request is in flight", missing);
}

}  // namespace

void check_client_at_rest(ClientDriver& client, const Await& await, const Report& report) {
  std::string complaint;
  if (!await([&] { return (complaint = unrest(client)).empty(); })) report("counter-not-at-rest", complaint);
}

void check_server_is_idle(ServerDriver& server, const Await& await, const Report& report) {
  const auto idle = [](const PathView& path) { return path.inflight == 0; };
  if (await([&] { return std::ranges::all_of(server.paths(), idle); })) return;
  report("counter-not-at-rest", "the server counts requests in flight, and there are none");
}

void check_server_at_rest(ServerDriver& server, const Await& await, const Report& report) {
  if (await([&] { return server.empty(); })) return;
  report("counter-not-at-rest",
         "the server still holds a path, a connection or memory for clients that have gone");
}

}  // namespace verbstorm::scenario
