#include "sim/targets/rtrs/player/endpoints.hpp"

#include <algorithm>

#include "sim/targets/rtrs/peer/peer.hpp"

namespace verbstorm::scenario {

namespace rt = rtrs::rt;

Endpoints::Endpoints(const Scenario& scenario, Stage& stage, Driver& driver)
    : scenario_(scenario),
      stage_(stage),
      driver_(driver),
      referee_(*stage.referee),
      settings_(scenario.server) {}

std::shared_ptr<ClientDriver> Endpoints::session() {
  const rt::Lock lock(mutex_);
  return session_;
}

std::shared_ptr<ServerDriver> Endpoints::server() {
  const rt::Lock lock(mutex_);
  return server_;
}

int Endpoints::open(int paths) {
  const rt::LabelScope label({rt::Side::client});
  rt::Lock lock(mutex_);
  const auto idle = [this] {
    return std::ranges::all_of(path_changers_, [](int count) { return count == 0; });
  };
  changed_.wait(lock, [&] { return !opening_ && closers_ == 0 && (session_ || idle()); });
  if (session_) return EISCONN;
  opening_ = true;
  lock.unlock();

  std::unique_lock guard(referee_);
  referee_.excuses.scripted = scripted_;
  referee_.excuses.server_changed = false;
  referee_.excuses.may_give_up = 0;
  referee_.opening(true);
  const SetupCheck::Mark mark = referee_.setup.mark();
  guard.unlock();

  auto opened = driver_.open(paths);
  guard.lock();
  referee_.opening(false);
  for (int path = 0; path < paths && opened && !uses_kernel(scenario_); ++path) {
    referee_.setup.succeeded("open", path, mark);
  }
  guard.unlock();

  lock.lock();
  if (opened) session_ = std::move(*opened);
  opening_ = false;
  changed_.notify_all();
  return opened ? 0 : opened.error();
}

void Endpoints::close() {
  const rt::LabelScope label({rt::Side::client});
  rt::Lock lock(mutex_);
  changed_.wait(lock, [this] { return !opening_; });
  const std::shared_ptr<ClientDriver> closing = session_;
  if (!closing) return;
  ++closers_;
  lock.unlock();
  {
    const Referee::Cause cause(referee_, every_path);
    const Time start = referee_.now().net;
    closing->close();
    if (!uses_kernel(scenario_)) referee_.closed("close", start, scenario_.client.paths);
    const std::lock_guard guard(referee_);
    referee_.requests.closed();
  }
  lock.lock();
  session_.reset();
  --closers_;
  changed_.notify_all();
  lock.unlock();
}

// A path is added only once its last namesake is gone, so that a label means one path.
int Endpoints::control(PathControl::Verb verb, int path) {
  using enum PathControl::Verb;
  const rt::LabelScope label({rt::Side::client, path});
  const int changes = verb == add_path || verb == remove_path ? 1 : 0;
  rt::Lock lock(mutex_);
  if (verb == add_path) changed_.wait(lock, [&] { return path_changers_[path] == 0; });
  const std::shared_ptr<ClientDriver> client = session_;
  if (!client) return ENOTCONN;
  path_changers_[path] += changes;
  lock.unlock();

  const int error = control_alone(*client, verb, path);

  lock.lock();
  path_changers_[path] -= changes;
  changed_.notify_all();
  lock.unlock();
  return error;
}

int Endpoints::control_alone(ClientDriver& session, PathControl::Verb verb, int path) {
  using enum PathControl::Verb;
  const Referee::Cause cause(referee_, verb == add_path ? 0 : only(path));
  std::unique_lock guard(referee_);
  if (verb == disconnect) referee_.excuses.may_give_up |= only(path);
  const SetupCheck::Mark mark = referee_.setup.mark();
  guard.unlock();

  const Time start = referee_.now().net;
  const int error = session.control(verb, path);
  if (uses_kernel(scenario_)) return error;
  const std::string_view call = name(Step{PathControl{verb}});
  if (verb == disconnect || verb == remove_path) {
    referee_.closed(call, start, 1);
  } else if (error == 0) {
    guard.lock();
    referee_.setup.succeeded(call, path, mark);
    guard.unlock();
  }
  return error;
}

void Endpoints::shake_off_requests() {
  const std::shared_ptr<ClientDriver> client = session();
  if (!client) return;
  const std::vector<PathView> paths = client->paths();
  for (const auto verb : {PathControl::Verb::disconnect, PathControl::Verb::reconnect}) {
    for (const PathView& path : paths) {
      if (!path.gave_up) control(verb, path.number);
    }
  }
}

int Endpoints::start_server(const std::optional<ServerSettings>& settings) {
  const rt::Lock turn(server_turn_);
  stop_any_server();
  if (settings) {
    const std::lock_guard guard(referee_);
    referee_.excuses.server_changed |=
        settings->queue_depth != settings_.queue_depth || settings->chunk_size != settings_.chunk_size;
    settings_ = *settings;
  }
  return start_real_server();
}

int Endpoints::start_scripted_server(const std::vector<Mutation>& mutations) {
  const rt::Lock turn(server_turn_);
  stop_any_server();
  script_.emplace(referee_, every_path);
  {
    const std::lock_guard guard(referee_);
    scripted_ = referee_.excuses.scripted = true;
    referee_.requests.distrust_all();
  }
  return install(peer::start_server(stage_.network, scenario_.client.paths, settings_, mutations));
}

int Endpoints::ensure_real_server() {
  const rt::Lock turn(server_turn_);
  if (!script_ && server()) return 0;
  stop_any_server();
  return start_real_server();
}

void Endpoints::stop_server() {
  const rt::Lock turn(server_turn_);
  stop_any_server();
}

int Endpoints::disconnect_on_server(int path) {
  const rt::LabelScope label({rt::Side::server, path});
  const Referee::Cause cause(referee_, only(path));
  const std::shared_ptr<ServerDriver> running = server();
  return running ? running->disconnect(path) : ENOTCONN;
}

int Endpoints::start_real_server() {
  const rt::LabelScope label({rt::Side::server});
  {
    const std::lock_guard guard(referee_);
    referee_.server_starting(settings_);
  }
  return install(driver_.start_server(settings_));
}

int Endpoints::install(tl::expected<std::shared_ptr<ServerDriver>, int> started) {
  if (!started) return started.error();
  const rt::Lock lock(mutex_);
  server_ = std::move(*started);
  return 0;
}

void Endpoints::stop_any_server() {
  const rt::LabelScope label({rt::Side::server});
  if (const std::shared_ptr<ServerDriver> running = server()) {
    const Referee::Cause cause(referee_, every_path);
    running->close();
    const rt::Lock lock(mutex_);
    server_.reset();
  }
  script_.reset();
  const std::lock_guard guard(referee_);
  scripted_ = false;
  referee_.links.server_closed();
}

}  // namespace verbstorm::scenario
