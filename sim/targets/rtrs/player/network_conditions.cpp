#include "sim/targets/rtrs/player/network_conditions.hpp"

namespace verbstorm::scenario {
namespace {

Side opposite(Side side) {
  return side == Side::server ? Side::client : Side::server;
}

}  // namespace

NetworkConditions::NetworkConditions(const Scenario& scenario, Stage& stage, Endpoints& endpoints)
    : shape_(network_shape(scenario)),
      network_(stage.network),
      referee_(*stage.referee),
      endpoints_(endpoints) {}

bool NetworkConditions::troubled(int link) {
  if (server_silent_) return true;
  for (int path = link; path < shape_.paths; path += shape_.links) {
    if (end(path, Side::client) != End{} || end(path, Side::server) != End{}) return true;
  }
  return false;
}

void NetworkConditions::change(const NetworkChange& change, int path) {
  const rtrs::rt::Lock lock(mutex_);
  const int link = path % shape_.links;
  const PathSet struck = sharing_link(shape_, link);
  if (!causes_[link]) causes_[link].emplace(referee_, struck);
  {
    const std::lock_guard guard(referee_);
    referee_.excuses.disturbed = true;
  }
  apply(change, {path, change.side == Side::server ? Side::server : Side::client});
  if (!troubled(link)) causes_[link].reset();
  const auto is_lossy = [&](Side side) { return end(link, side).loss % 100 != 0; };
  const std::lock_guard guard(referee_);
  referee_.excuses.set_lossy(struck, is_lossy(Side::client) || is_lossy(Side::server));
}

void NetworkConditions::apply(const NetworkChange& change, PathEnd at) {
  using enum NetworkChange::Verb;
  End& link = end(at.path % shape_.links, at.side);
  switch (change.verb) {
    case link_down:
    case link_up:
      link.link_down = change.verb == link_down;
      network_.set_link(at, !link.link_down);
      break;
    case remove_route:
    case add_route:
      end(at.path, at.side).route_gone = change.verb == remove_route;
      network_.set_route(at, change.verb == add_route);
      break;
    case remove_device:
      link.device_gone = true;
      network_.remove_device(
          at, change.hardware && referee_.simulated() ? Network::Removal::hardware : Network::Removal::soft);
      break;
    case add_device:
      return_device(at);
      break;
    case blackhole:
    case loss:
    case heal: {
      const int percent = change.verb == blackhole ? 100 : change.verb == loss ? change.percent : 0;
      set_loss(at, percent);
      if (change.verb == heal || !change.one_way) set_loss({at.path, opposite(at.side)}, percent);
      break;
    }
  }
}

void NetworkConditions::set_loss(PathEnd at, int percent) {
  end(at.path % shape_.links, at.side).loss = percent;
  network_.set_loss(at, server_silent_ ? 100 : percent);
}

void NetworkConditions::silence_server(bool silent) {
  if (!silent && !server_silent_) return;
  const rtrs::rt::Lock lock(mutex_);
  server_silent_ = silent;
  for (int link = 0; link < shape_.links; ++link) {
    if (silent && !causes_[link]) causes_[link].emplace(referee_, sharing_link(shape_, link));
    for (const Side side : {Side::client, Side::server}) set_loss({link, side}, end(link, side).loss);
    if (!troubled(link)) causes_[link].reset();
  }
  const std::lock_guard guard(referee_);
  referee_.excuses.disturbed = true;
}

void NetworkConditions::return_device(PathEnd at) {
  End& link = end(at.path % shape_.links, at.side);
  if (!link.device_gone) return;
  std::unique_lock guard(referee_);
  const bool unaware = referee_.excuses.lost_removal;
  guard.unlock();
  // Whoever never heard of the removal still holds the device, and its deletion would wait for ever.
  if (unaware && at.side == Side::client) endpoints_.sessions.close_all();
  if (unaware && at.side == Side::server) endpoints_.servers.stop_all();
  network_.add_device(at);
  link.device_gone = false;
}

void NetworkConditions::clear() {
  using enum NetworkChange::Verb;
  silence_server(false);
  for (int path = 0; path < shape_.paths; ++path) {
    for (const Side side : {Side::client, Side::server}) {
      rtrs::rt::Lock lock(mutex_);
      const End was = end(path, side);
      lock.unlock();
      if (was.loss != 0) change({heal, path, side}, path);
      if (was.link_down) change({link_up, path, side}, path);
      if (was.route_gone) change({add_route, path, side}, path);
      if (was.device_gone) change({add_device, path, side}, path);
    }
  }
}

}  // namespace verbstorm::scenario
