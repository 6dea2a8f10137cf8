#include "sim/targets/rtrs/player/servers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/units.hpp"
#include "sim/targets/rtrs/peer/peer.hpp"

namespace verbstorm::scenario {
namespace {

// A session keeps what it was first told of these.
bool changes_terms(const Mutation& mutation) {
  return mutation.message == Message::accept &&
         (mutation.field == Field::queue_depth || mutation.field == Field::max_io_size ||
          mutation.field == Field::max_header_size || mutation.field == Field::size);
}

}  // namespace

namespace rt = rtrs::rt;

Servers::Servers(const Scenario& scenario, Stage& stage, Driver& driver)
    : scenario_(scenario),
      stage_(stage),
      driver_(driver),
      referee_(*stage.referee),
      any_limits_(scenario.server.limited()) {
  for (int number = 0; number < scenario.servers; ++number) {
    servers_[number].number = number;
    servers_[number].settings = scenario.server;
  }
  for (int client = 0; client < scenario.clients; ++client) {
    for (const int server : servers_of(scenario, client)) servers_[server].paths |= referee_.paths_of(client);
  }
  for_each_step(scenario.steps, [&](const Step& step) {
    if (const auto* start = std::get_if<StartServer>(&step.action); start && start->settings)
      any_limits_ |= start->settings->limited();
  });
}

std::shared_ptr<ServerDriver> Servers::find(int server) {
  const rt::Lock lock(mutex_);
  return server_at(server).driver;
}

std::vector<std::shared_ptr<ServerDriver>> Servers::running() {
  const rt::Lock lock(mutex_);
  std::vector<std::shared_ptr<ServerDriver>> all;
  for (const Server& server : servers_) {
    if (server.driver) all.push_back(server.driver);
  }
  return all;
}

int Servers::start(int number, const std::optional<ServerSettings>& settings) {
  Server& server = server_at(number);
  const rt::Lock turn(server.turn);
  stop(server);
  return start_real(server, settings.value_or(server.settings));
}

int Servers::start_scripted(int number, const std::vector<Mutation>& mutations) {
  Server& server = server_at(number);
  const rt::Lock turn(server.turn);
  stop(server);
  server.script.emplace(referee_, server.paths);
  {
    const std::lock_guard guard(referee_);
    Excuses& excuses = referee_.excuses;
    excuses.set_script(server.number, server.paths);
    ++server.script_changes;
    excuses.odd_terms[server.number] = std::ranges::any_of(mutations, changes_terms);
    if (excuses.odd_terms[server.number]) excuses.unfit |= server.paths;
    for (int client = 0; client < scenario_.clients; ++client) {
      if ((server.paths & referee_.paths_of(client)) != 0) referee_.requests.distrust(client);
    }
  }
  const auto missed = [this](std::string message) { referee_.report("missed-refusal", std::move(message)); };
  return install(server, peer::start_server({stage_.network, port_of(server.number), mutations, missed},
                                            scenario_.all_paths(), server.settings));
}

ScriptedPeer::Outcome Servers::meet(const ScriptedPeer& client, int path, bool left_alone) {
  Server& server = server_at(client.server);
  const auto script_changes = [&] {
    const std::lock_guard guard(referee_);
    return server.script_changes;
  };
  const auto missed = [&, before = script_changes()](std::string message) {
    if (before % 2 == 0 && script_changes() == before) referee_.report("missed-refusal", std::move(message));
  };
  const Duration patience = referee_.bounds().application + (referee_.simulated() ? 200ms : 5s);
  const Duration held = referee_.now().held();
  peer::Conversation conversation = peer::run_client(
      {stage_.network, port_of(server.number), client.mutations, missed}, path, client.rounds, patience);
  if (conversation.complaint.empty() || !left_alone || !referee_.simulated() ||
      referee_.now().held() - held > std::min<Duration>(50ms, referee_.bounds().shortest_timer / 2))
    return conversation.outcome;
  const rt::Lock turn(server.turn);
  std::unique_lock guard(referee_);
  const bool disturbed = referee_.excuses.disturbed;
  guard.unlock();
  if (!disturbed && welcoming(server))
    referee_.report(conversation.complaint_kind, std::move(conversation.complaint));
  return conversation.outcome;
}

bool Servers::welcoming(Server& server) {
  return !server.script && !server.settings.limited() && !server.settings.read_only &&
         server.settings.lie == ServerSettings::Lie::none && find(server.number);
}

int Servers::restore(int number) {
  Server& server = server_at(number);
  const rt::Lock turn(server.turn);
  if (welcoming(server)) return 0;
  stop(server);
  ServerSettings settings = server.settings;
  settings.max_sessions = settings.max_connections = 0;
  settings.max_memory = 0;
  settings.read_only = false;
  settings.lie = ServerSettings::Lie::none;
  return start_real(server, settings);
}

void Servers::stop(int number) {
  Server& server = server_at(number);
  close_too(server);
  const rt::Lock turn(server.turn);
  stop(server);
}

void Servers::close_too(Server& server) {
  const rt::LabelScope label({rt::Side::server});
  rt::Lock lock(mutex_);
  const std::shared_ptr<ServerDriver> driver = server.closing ? server.driver : nullptr;
  lock.unlock();
  if (driver && !driver->close_too())
    referee_.report("leak", "a second close of the server returned while it had clients");
}

void Servers::stop_all() {
  for (int number = 0; number < scenario_.servers; ++number) stop(number);
}

int Servers::disconnect(int path) {
  const rt::LabelScope label({rt::Side::server, path});
  const Referee::Cause cause(referee_, only(path));
  int error = ENOTCONN;
  for (const auto& server : running()) {
    const int own = server->disconnect(path);
    if (error != 0) error = own;
  }
  return error;
}

void Servers::check_refusal(std::string_view call, int number, Time began, int error) {
  Server& server = server_at(number);
  const rt::Lock turn(server.turn);
  std::unique_lock guard(referee_);
  const Clocks now = referee_.clocks();
  const Excuses excuses = referee_.excuses;
  guard.unlock();
  // A timeout has its own cause, and a hold that was long ago may have left something behind.
  const Duration moment =
      std::min({Duration(50ms), referee_.bounds().shortest_timer / 2, scenario_.client.connect_timeout / 2});
  if (!referee_.simulated() || excuses.disturbed || now.held() > moment || now.real - began > moment) return;
  std::string objection;
  if (const std::shared_ptr<ServerDriver> script = server.script ? find(number) : nullptr;
      script && call == "open" && scenario_.all_paths() == 1)
    objection = script->objection(error);
  if (!excuses.met_script && excuses.unfit == 0 && welcoming(server)) objection = "nothing stood in its way";
  if (!objection.empty())
    referee_.report("needless-refusal",
                    fmt::format("{} failed with {}, and {}", call, errno_name(error), objection));
}

void Servers::check_limits() {
  if (!any_limits_) return;
  for (const auto& server : running()) {
    if (const std::string excess = server->excess(); !excess.empty())
      referee_.report("missed-refusal", excess);
  }
}

int Servers::start_real(Server& server, const ServerSettings& settings) {
  const rt::LabelScope label({rt::Side::server});
  {
    const std::lock_guard guard(referee_);
    if (settings.queue_depth != server.settings.queue_depth) referee_.excuses.unfit |= server.paths;
    referee_.server_starting(server.number, settings);
  }
  server.settings = settings;
  return install(server, driver_.start_server(server.number, server.settings));
}

int Servers::install(Server& server, tl::expected<std::shared_ptr<ServerDriver>, int> started) {
  if (!started) return started.error();
  const rt::Lock lock(mutex_);
  server.driver = std::move(*started);
  return 0;
}

void Servers::stop(Server& server) {
  const rt::LabelScope label({rt::Side::server});
  if (const std::shared_ptr<ServerDriver> driver = find(server.number)) {
    const Referee::Cause cause(referee_, server.paths);
    rt::Lock lock(mutex_);
    server.closing = true;
    lock.unlock();
    driver->close();
    lock.lock();
    server.closing = false;
    server.driver.reset();
  }
  server.script.reset();
  const std::lock_guard guard(referee_);
  server.script_changes += server.script_changes % 2;
  referee_.excuses.set_script(server.number, 0);
  referee_.excuses.odd_terms[server.number] = false;
  referee_.links.server_closed(server.number);
}

}  // namespace verbstorm::scenario
