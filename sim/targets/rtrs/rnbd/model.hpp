#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "sim/targets/rtrs/rnbd/folder.hpp"

namespace verbstorm::scenario::rnbd {

struct Command {
  Io::Mix operation = Io::Mix::read;  // Neither `both` nor `any`.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  Content content = 0;  // Of a write.

  [[nodiscard]] bool changes() const { return operation != Io::Mix::read && operation != Io::Mix::flush; }
};

// What RNBD promises of one server's folder, as a plain value: who may open what, which commands are refused,
// and what each sector may hold. It knows nothing of the stack. Calls may overlap, so each has a beginning
// and an end, and where their order is open, so is the answer.
class Model {
 public:
  using Session = std::size_t;
  using Moment = std::uint64_t;

  void server_started(const ServerSettings& settings);

  Session opening(int client, std::string_view device, Access access);
  // 0 if the open must succeed, or the errno that it must fail with. Nothing if it depends on a race.
  [[nodiscard]] std::optional<int> open_error(Session session) const;
  void opened(Session session);
  // The server may have forgotten it, or may go on holding it for a while.
  void doubt(Session session);
  void closing(Session session);
  // Unless it is in doubt, the server has then let go of it.
  void closed(Session session);
  [[nodiscard]] bool in_doubt(Session session) const { return sessions_[session].doubted; }
  [[nodiscard]] bool is_closing(Session session) const { return sessions_[session].held_since == not_yet; }
  [[nodiscard]] int file_of(Session session) const { return sessions_[session].file; }

  // The same for a command.
  [[nodiscard]] std::optional<int> command_error(Session session, const Command& command) const;
  // For some server that there has been.
  [[nodiscard]] bool may_be_too_long(const Command& command) const;
  // Only for one that is not sure to be refused.
  Moment begin(Session session, const Command& command);
  void end(Session session, const Command& command, Moment began, bool succeeded);

  // Whether a read that began then, and has not ended, may find this.
  [[nodiscard]] bool may_hold(int file, std::uint64_t sector, Content content, Moment since) const;
  // Whether it is from the change that began then, or from one that need not have come before it.
  [[nodiscard]] bool is_no_older(int file, std::uint64_t sector, Content content, Moment began) const;
  // Each sector that anyone has changed, or that this session was the last to change, as the only writer.
  [[nodiscard]] std::vector<std::uint64_t> changed_sectors(int file, std::optional<Session> by = {}) const;

 private:
  static constexpr Moment not_yet = UINT64_MAX;
  struct Open {
    int client = 0;
    int file = 0;
    int refusal = 0;  // Whoever else is there.
    Access access{};
    Moment began = 0;
    Moment held_since = not_yet;  // For sure.
    Moment let_go = not_yet;      // For sure.
    bool doubted = false;
    bool closed = false;
  };
  struct Version {
    Content content = 0;
    Session writer = 0;
    Moment began = 0;
    Moment ended = 0;
    bool took_effect = true;
    Moment replaced = not_yet;
  };
  struct File {
    std::map<std::uint64_t, std::vector<Version>> sectors;  // One that is not here holds zeros.
    bool migrated = false;
  };
  [[nodiscard]] bool any_version(int file, std::uint64_t sector,
                                 const std::function<bool(const Version&)>& matches) const;

  Moment now_ = 0;
  Moment server_started_ = 0;
  bool read_only_ = false;
  bool lying_ = false;
  std::uint64_t least_room_ = UINT64_MAX;  // For a request's data, over the servers so far.
  std::uint64_t most_room_ = 0;
  std::vector<Open> sessions_;
  std::vector<Moment> under_way_;
  File files_[file_count];
};

}  // namespace verbstorm::scenario::rnbd
