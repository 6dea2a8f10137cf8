#pragma once

#include <rtrs/rnbd.hpp>

#include "sim/targets/rtrs/rnbd/disks.hpp"
#include "sim/targets/rtrs/rnbd/model.hpp"

namespace verbstorm::scenario::rnbd {

// Holds what RNBD's clients are told, and what is on the disks, against the model. Each function takes the
// referee's lock.
class Judge {
 public:
  explicit Judge(Stage& stage) : stage_(stage), referee_(*stage.referee), disks_(stage) {}

  struct Session {
    int server = 0;
    int client = 0;
    Model::Session number = 0;
    std::uint64_t breaks = 0;  // The client's, when it began to open.
  };
  // A call in progress.
  struct Ticket {
    Session session;
    Command command;
    std::optional<int> due;
    Model::Moment began = 0;
    std::size_t disk_failures = 0;
  };

  void set_disk(const Disk& disk);
  void server_starting(int server, const ServerSettings& settings);
  void server_started(int server);
  bool has_devices_open(int server);
  // `error` is what close() returned.
  void server_closed(int server, int error);
  void all_gone();

  Ticket opening(const Open& open);
  void opened(const Ticket& ticket, rtrs::Error error);
  void check_info(const Session& session, const rtrs::rnbd::DeviceInfo& info);
  Ticket closing(const Session& session);
  void closed(const Ticket& ticket, bool succeeded);
  // Whether a request of the session may rightly fail because its device is not open.
  bool in_doubt(const Session& session);
  // Whether the disks have given this errno since the ticket was taken.
  Ticket watch(const Session& session);
  bool disk_gave(const Ticket& ticket, int error);

  Ticket begin(const Session& session, const Command& command);
  // `data` is what a read has found.
  void end(const Ticket& ticket, int error, std::span<const std::byte> data);

 private:
  Model& model_of(const Session& session);
  void forget(const Session& session);
  [[nodiscard]] bool explains(const Ticket& ticket, int error) const;
  void check_outcome(std::string_view what, std::optional<int> due, int error);
  void check_data(const Ticket& ticket, std::span<const std::byte> data);
  void check_durable(const Ticket& ticket, std::string_view after, std::optional<Model::Session> by);
  void report(std::string_view kind, std::string message);

  Stage& stage_;
  Referee& referee_;
  Disks disks_;
  Model models_[max_servers];
  std::size_t failures_before_start_[max_servers]{};
  std::vector<Session> open_sessions_;
};

}  // namespace verbstorm::scenario::rnbd
