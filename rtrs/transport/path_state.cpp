#include "rtrs/transport/path_state.hpp"

#include <algorithm>
#include <cstring>

namespace rtrs::transport {
namespace {

using enum PathState;
using Transition = std::pair<PathState, PathState>;

constexpr Transition client_transitions[] = {
    {connecting, connected},   {connecting, connecting_err},
    {connecting, closing},     {connecting_err, reconnecting},
    {connecting_err, closing}, {connected, reconnecting},
    {connected, closing},      {reconnecting, connecting},
    {reconnecting, closing},   {closing, closed},
    {closed, reconnecting},    {closed, dead},
};

constexpr Transition server_transitions[] = {
    {connecting, connected},
    {connecting, closing},
    {connected, closing},
    {closing, closed},
};

}  // namespace

bool allowed(rt::Side side, PathState from, PathState to) {
  using Table = std::span<const Transition>;
  const Table table = side == rt::Side::client ? Table(client_transitions) : Table(server_transitions);
  return std::ranges::find(table, Transition{from, to}) != table.end();
}

bool StateMachine::change(PathState to) {
  const PathState from = get();
  if (!allowed(side_, from, to)) return false;
  // The note comes first, so that whoever watches has it before any thread can act on the new state.
  rt::runtime().note({.what = rt::Note::What::state, .from = name(from), .to = name(to)});
  state_.store(to);
  return true;
}

void note_failure(const Error& error) {
  const char* code = strerrorname_np(error.code);
  rt::runtime().note(
      {.what = rt::Note::What::path_failed, .from = error.what, .to = code != nullptr ? code : "EIO"});
}

}  // namespace rtrs::transport
