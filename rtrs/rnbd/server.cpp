#include <fmt/format.h>

#include <optional>
#include <rtrs/rnbd.hpp>

#include "rtrs/rnbd/served_session.hpp"

namespace rtrs::rnbd {
namespace {

constexpr int max_open_files = 1024;
constexpr std::size_t header_room = 4096;

ServedSession& served(const ServerSession& session) {
  return *static_cast<ServedSession*>(session.context.get());
}

}  // namespace

struct Server::State {
  void log(const std::string& line) const {
    if (exports.log) exports.log(line);
  }

  void data_lost(const std::string& name, int error) {
    lost.store(error);
    log(fmt::format("{} has lost data (fdatasync: {}); every flush of it fails from now on", printable(name),
                    std::generic_category().message(error)));
  }

  void disk_error(const std::string& name, const char* call, int error) const {
    log(fmt::format("{} has a disk error ({})", printable(name), Error{error, call}.message()));
  }

  void refused(const PathAddress& address, Error why) const {
    log(fmt::format("refused a client at {}: {}", address.source.to_string(), why.message()));
  }

  int connect(ServerSession& session) {
    const auto session_log = [this, name = printable(session.name)](const std::string& line) {
      log(fmt::format("session {} {}", name, line));
    };
    session.context =
        std::make_shared<ServedSession>(session, max_io_size, *folder, failed_closes, session_log);
    session_log("connected");
    return 0;
  }

  void disconnect(const ServerSession& session) {
    for (auto& file : served(session).give_up_files()) {
      if (!closer->push(file)) file.reset();
    }
    log(fmt::format("session {} disconnected", printable(session.name)));
  }

  ExportOptions exports;
  std::size_t max_io_size = 0;
  rt::Atomic<int> lost{0};
  FailedCloses failed_closes;
  std::unique_ptr<ExportFolder> folder;
  // Drops the files of sessions that have gone, so that their clients can return without waiting for the
  // disk.
  std::optional<WorkQueue<std::shared_ptr<ExportedFile>>> closer;
  std::unique_ptr<rtrs::Server> transport;
  rt::Mutex close_mutex;
};

Result<std::unique_ptr<Server>> Server::open(ServerOptions transport, ExportOptions exports) {
  auto owned = std::make_unique<State>();
  State* state = owned.get();
  state->exports = std::move(exports);
  state->max_io_size = transport.chunk_size - header_room;
  auto folder = ExportFolder::make(
      state->exports.folder,
      {.read_only = state->exports.read_only,
       .max_open_files = max_open_files,
       .on_data_lost = [state](const std::string& name, int error) { state->data_lost(name, error); },
       .on_disk_error = std::bind_front(&State::disk_error, state)});
  if (!folder) return tl::unexpected(Error{folder.error(), "opening the exported folder"});
  state->folder = std::move(*folder);
  state->closer.emplace("rnbd close", max_open_files, 1, [](auto& file) { file.reset(); });

  // An open for writing waits for that file's changes, so a stuck file need not hold up every newcomer.
  transport.order_sessions = false;
  transport.on_refusal = std::bind_front(&State::refused, state);
  transport.on_connect = [state](ServerSession& session) { return state->connect(session); };
  transport.on_disconnect = [state](ServerSession& session) { state->disconnect(session); };
  transport.on_request = [](Request request) {
    ServedSession& session = served(request.session());
    session.serve(std::move(request));
  };
  auto listening = rtrs::Server::open(std::move(transport));
  if (!listening) return tl::unexpected(listening.error());
  state->transport = std::move(*listening);
  return std::unique_ptr<Server>(new Server(std::move(owned)));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}

Server::~Server() = default;

Result<> Server::close() {
  const rt::Lock lock(state_->close_mutex);
  state_->transport->close();
  state_->closer.reset();
  if (const int error = state_->lost.load()) return tl::unexpected(Error{error, "fdatasync"});
  return {};
}

rtrs::Server& Server::transport() {
  return *state_->transport;
}

}  // namespace rtrs::rnbd
