#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/faults/names.hpp"
#include "sim/input/fault_node.hpp"
#include "sim/targets/rtrs/format/grammar.hpp"

// The fault grammar belongs to sim/faults. This carries its fields to and from YAML.
namespace verbstorm::scenario::format {
namespace {

// The side that alone can get to a point, if there is one.
Side only_side(faults::Point point) {
  constexpr std::string_view connecting[] = {"rdma_resolve_addr", "rdma_resolve_route", "rdma_connect",
                                             "ADDR_RESOLVED",     "ADDR_ERROR",         "ROUTE_RESOLVED",
                                             "ROUTE_ERROR"};
  constexpr std::string_view accepting[] = {"rdma_bind_addr", "rdma_listen", "rdma_accept", "rdma_reject",
                                            "CONNECT_REQUEST"};
  if (std::ranges::count(connecting, faults::name(point)) > 0) return Side::client;
  return std::ranges::count(accepting, faults::name(point)) > 0 ? Side::server : Side::none;
}

void check_can_fire(const faults::Fault& fault, const Scenario& scenario) {
  if (fault.path >= scenario.all_paths()) throw faults::BadFault("path", no_such_path(fault.path));
  const Side only = only_side(fault.at);
  if (only == Side::none || fault.side == Side::none || fault.side == only) return;
  throw faults::BadFault("side", fmt::format("the {} never gets to {}; use side: {}", name(fault.side),
                                             faults::name(fault.at), name(only)));
}

faults::Fault read_fault(const Node& node, const Context& context) {
  return input::read_fault(node, [&](const faults::Fault& fault) {
    require_no_program(fault);
    if (!context.scenario.lenient) check_can_fire(fault, context.scenario);
  });
}

Node write_fault(const faults::Fault& fault) {
  Node map;
  for (const auto& [key, value] : faults::to_fields(fault)) {
    const std::size_t dot = key.find('.');
    if (dot == std::string::npos) {
      map.add(key, Node::scalar(value));
      continue;
    }
    const std::string parent = key.substr(0, dot);
    if (find_value(map, parent) == nullptr) map.add(parent, {});
    map.items.back().add(key.substr(dot + 1), Node::scalar(value));
  }
  return map;
}

Key described(std::string_view name, Schema schema, std::string_view help, bool required = false) {
  return {name, scalar(nullptr, nullptr, std::move(schema)), help, required};
}

}  // namespace

Codec fault_codec(faults::Fault& fault, const Context& context) {
  return {[&](const Node& node) { fault = read_fault(node, context); }, [&] { return write_fault(fault); },
          [] { return Schema{{"$ref", "#/definitions/fault"}}; }};
}

Schema fault_schema() {
  std::vector<std::string_view> points;
  for (const faults::Point point : faults::all_points()) points.push_back(faults::name(point));
  const Schema text = {{"type", "string"}};
  const Schema time = {{"$ref", "#/definitions/duration"}};
  const Schema hold = schema_of(Keys{described("until", text, "The call that ends the hold", true),
                                     described("limit", time, "The longest that it lasts")});
  return schema_of(Keys{
      described("at", {{"type", "string"}, {"examples", points}},
                "A function, a CM event, completion or alloc", true),
      described("side", {{"enum", {"client", "server"}}}, "Match only this side"),
      described("path", {{"type", "integer"}, {"minimum", 0}}, "Match only this path"),
      described("nth", {{"type", {"integer", "string"}}, {"examples", {2, "2..4", "2.."}}},
                "Which matches fire"),
      described("fail", text, "The call fails with this errno"),
      described("posted", {{"type", "integer"}, {"minimum", 0}}, "How much of a chain goes through first"),
      described("become", text, "The event or completion turns into this one"),
      described("raise", text, "QP_ERROR, an asynchronous event or a CM event follows"),
      described("status", {{"type", {"integer", "string"}}}, "The status of the CM event"),
      described("delay", time, "Hold the thread before the call, or hold back the event"),
      described("delay_after", time, "Hold the thread after the call"),
      described("hold", hold, "Hold it until another thread has made a call"),
      described("drop", {{"const", true}}, "The event never arrives"),
  });
}

}  // namespace verbstorm::scenario::format
