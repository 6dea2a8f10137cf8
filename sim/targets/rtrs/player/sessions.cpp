#include "sim/targets/rtrs/player/sessions.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbstorm::scenario {

namespace rt = rtrs::rt;

Sessions::Sessions(const Scenario& scenario, Stage& stage, Driver& driver)
    : scenario_(scenario), driver_(driver), referee_(*stage.referee) {
  for (int client = 0; client < scenario.clients; ++client)
    clients_[client].server = servers_of(scenario, client).front();
}

std::shared_ptr<ClientDriver> Sessions::find(int client) {
  const rt::Lock lock(mutex_);
  return client_at(client).session;
}

int Sessions::last_server(int client) {
  const rt::Lock lock(mutex_);
  return client_at(client).server;
}

int Sessions::open(Open open) {
  const int all = scenario_.client.paths;
  open.paths = open.paths <= 0 ? all : std::min(open.paths, all);
  open.client %= scenario_.clients;
  open.server %= scenario_.servers;
  const rt::LabelScope label({rt::Side::client});
  Client& client = client_at(open.client);
  rt::Lock lock(mutex_);
  changed_.wait(lock, [&] {
    return !client.opening && client.closers == 0 && (client.session || client.path_changers == 0);
  });
  if (client.session) return EISCONN;
  client.opening = true;
  client.server = open.server;
  open.name = open.name.empty() ? fmt::format("{}{}", session_prefix, ++opens_)
                                : fmt::format("{}named-{}", session_prefix, open.name);
  lock.unlock();

  auto opened = open_alone(open);

  lock.lock();
  if (opened) client.session = std::move(*opened);
  client.opening = false;
  changed_.notify_all();
  return opened ? 0 : opened.error();
}

tl::expected<std::shared_ptr<ClientDriver>, int> Sessions::open_alone(const Open& open) {
  std::unique_lock guard(referee_);
  Excuses& excuses = referee_.excuses;
  const PathSet own = referee_.paths_of(open.client);
  excuses.unfit = excuses.odd_terms[open.server] ? excuses.unfit | own : excuses.unfit & ~own;
  referee_.opening(open.client);
  const SetupCheck::Mark mark = referee_.setup.mark();
  guard.unlock();

  auto opened = driver_.open(open);
  if (opened) (*opened)->opened = open;
  guard.lock();
  referee_.opened(open.client, opened ? 0 : opened.error());
  for (int path = 0; path < open.paths && opened && !uses_kernel(scenario_); ++path)
    referee_.setup.succeeded("open", open.client * scenario_.client.paths + path, mark);
  return opened;
}

void Sessions::close(int number) {
  const rt::LabelScope label({rt::Side::client});
  Client& client = client_at(number);
  rt::Lock lock(mutex_);
  changed_.wait(lock, [&] { return !client.opening; });
  const std::shared_ptr<ClientDriver> session = client.session;
  if (!session) return;
  ++client.closers;
  lock.unlock();
  {
    const Referee::Cause cause(referee_, referee_.paths_of(session->opened.client), RetryCheck::Wish::close);
    const Time start = referee_.now().net;
    std::unique_lock guard(referee_);
    session->is_closing = true;
    referee_.closing(session->opened.client, true);
    guard.unlock();
    session->close();
    if (!uses_kernel(scenario_))
      referee_.closed("close", start, scenario_.client.paths, referee_.bounds().device);
    guard.lock();
    referee_.closing(session->opened.client, false);
    referee_.requests.closed(session->opened.client);
  }
  lock.lock();
  client.session.reset();
  --client.closers;
  changed_.notify_all();
  lock.unlock();
}

void Sessions::close_all() {
  for (int client = 0; client < scenario_.clients; ++client) close(client);
}

// A path is added only once its last namesake is gone, so that a label means one path.
int Sessions::control(PathControl::Verb verb, int path) {
  using enum PathControl::Verb;
  const rt::LabelScope label({rt::Side::client, path});
  const int changes = verb == add_path || verb == remove_path ? 1 : 0;
  Client& client = client_at(path / scenario_.client.paths);
  rt::Lock lock(mutex_);
  if (verb == add_path) changed_.wait(lock, [&] { return path_changers_[path] == 0; });
  const std::shared_ptr<ClientDriver> session = client.session;
  if (!session) return ENOTCONN;
  path_changers_[path] += changes;
  client.path_changers += changes;
  lock.unlock();

  const int error = control_alone(*session, verb, path);

  lock.lock();
  path_changers_[path] -= changes;
  client.path_changers -= changes;
  changed_.notify_all();
  lock.unlock();
  return error;
}

int Sessions::control_alone(ClientDriver& session, PathControl::Verb verb, int path) {
  using enum PathControl::Verb;
  const Referee::Cause cause(referee_, verb == add_path ? 0 : only(path),
                             verb == reconnect ? RetryCheck::Wish::reconnect : RetryCheck::Wish::close);
  std::unique_lock guard(referee_);
  const SetupCheck::Mark mark = referee_.setup.mark();
  guard.unlock();

  const Time start = referee_.now().net;
  const int error = session.control(verb, path);
  if (uses_kernel(scenario_)) return error;
  const std::string_view call = name(Step{PathControl{verb}});
  if (verb == disconnect || verb == remove_path) {
    referee_.closed(call, start, 1);
  } else {
    guard.lock();
    if (error == 0) referee_.setup.succeeded(call, path, mark);
    // RNBD goes on to reopen its device.
    if (error != 0 && verb == reconnect && !session.is_closing && scenario_.service == Service::rtrs)
      referee_.setup.failed(call, path, mark, error);
    guard.unlock();
  }
  return error;
}

void Sessions::shake_off_requests(int client) {
  const std::shared_ptr<ClientDriver> session = find(client);
  if (!session) return;
  const std::vector<PathView> paths = session->paths();
  for (const auto verb : {PathControl::Verb::disconnect, PathControl::Verb::reconnect}) {
    for (const PathView& path : paths) {
      if (!path.gave_up) control(verb, path.number);
    }
  }
}

}  // namespace verbstorm::scenario
