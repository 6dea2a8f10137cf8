#include "sim/targets/rtrs/referee/transitions.hpp"

#include <fmt/core.h>

#include <algorithm>

// A path changes state only as the protocol's tables allow.
namespace verbstorm::scenario {
namespace {

State state_named(std::string_view name) {
  static constexpr std::string_view names[] = {
      "", "CONNECTING", "CONNECTING_ERR", "CONNECTED", "RECONNECTING", "CLOSING", "CLOSED", "DEAD"};
  return static_cast<State>(std::ranges::find(names, name) - std::begin(names));
}

}  // namespace

std::span<const LegalTransition> legal_transitions() {
  using enum State;
  static constexpr LegalTransition table[] = {
      {Side::client, connecting, connected, "client CONNECTING>CONNECTED"},
      {Side::client, connecting, connecting_err, "client CONNECTING>CONNECTING_ERR"},
      {Side::client, connecting, closing, "client CONNECTING>CLOSING"},
      {Side::client, connecting_err, reconnecting, "client CONNECTING_ERR>RECONNECTING"},
      {Side::client, connecting_err, closing, "client CONNECTING_ERR>CLOSING"},
      {Side::client, connected, reconnecting, "client CONNECTED>RECONNECTING"},
      {Side::client, connected, closing, "client CONNECTED>CLOSING"},
      {Side::client, reconnecting, connecting, "client RECONNECTING>CONNECTING"},
      {Side::client, reconnecting, closing, "client RECONNECTING>CLOSING"},
      {Side::client, closing, closed, "client CLOSING>CLOSED"},
      {Side::client, closed, reconnecting, "client CLOSED>RECONNECTING"},
      {Side::client, closed, dead, "client CLOSED>DEAD"},
      {Side::server, connecting, connected, "server CONNECTING>CONNECTED"},
      {Side::server, connecting, closing, "server CONNECTING>CLOSING"},
      {Side::server, connected, closing, "server CONNECTED>CLOSING"},
      {Side::server, closing, closed, "server CLOSING>CLOSED"},
  };
  return table;
}

const LegalTransition* check_transition(Label label, std::string_view from, std::string_view to,
                                        const Report& report) {
  const State left = state_named(from);
  const State entered = state_named(to);
  for (const LegalTransition& legal : legal_transitions()) {
    if (legal.side == label.side && legal.from == left && legal.to == entered) return &legal;
  }
  if (left != State::none || entered != State::connecting) {
    report("illegal-transition",
           fmt::format("{} path {} went from {} to {}", name(label.side), label.path, from, to));
  }
  return nullptr;
}

}  // namespace verbstorm::scenario
