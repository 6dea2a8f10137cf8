#include "sim/targets/rtrs/rnbd/judge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/units.hpp"

namespace verbstorm::scenario::rnbd {
namespace {

std::string describe_content(Content content) {
  return content == 0         ? "zeros"
         : content == garbage ? "bytes that nobody wrote"
                              : fmt::format("the data of write {}", content);
}

std::string describe_command(const Command& command) {
  constexpr const char* names[] = {"write", "read", "", "durable write", "flush", "discard", "zeroing"};
  const char* name = names[static_cast<std::size_t>(command.operation)];
  return command.operation == Io::Mix::flush
             ? "a flush"
             : fmt::format("a {} of {} bytes at {}", name, command.size, command.offset);
}

bool is_link_error(int error) {
  return error == ECONNABORTED || error == ENOTCONN;
}

}  // namespace

void Judge::report(std::string_view kind, std::string message) {
  stage_.recorder.report({std::string(kind), std::move(message)});
}

// With what the referee has seen of the paths since the last look.
Model& Judge::model_of(const Session& session) {
  // A client takes ENOTCONN to mean that the server has forgotten its device, whoever said it.
  const bool disks_said_so = std::ranges::count(disks_.failures(), ENOTCONN, &Disks::Failure::error) > 0;
  for (const Session& each : open_sessions_) {
    if (referee_.breaks(each.client) != each.breaks || disks_said_so) models_[each.server].doubt(each.number);
  }
  return models_[session.server];
}

void Judge::set_disk(const Disk& disk) {
  const std::lock_guard guard(referee_);
  disks_.behave(disk);
}

void Judge::server_starting(int server, const ServerSettings& settings) {
  const std::lock_guard guard(referee_);
  disks_.server_starting(server, settings.in_memory);
  models_[server].server_started(settings);
  failures_before_start_[server] = disks_.failures().size();
}

void Judge::server_started(int server) {
  const std::lock_guard guard(referee_);
  for (const Disks::Failure& failure : std::span(disks_.failures()).subspan(failures_before_start_[server])) {
    if (failure.server == server && failure.file == Disks::the_folder && failure.error != EINTR &&
        failure.error != EAGAIN)
      report("unreported-failure", "the server started, though it could not enter its folder");
  }
}

bool Judge::has_devices_open(int server) {
  const std::lock_guard guard(referee_);
  return disks_.has_devices_open(server);
}

void Judge::check_info(const Session& session, const rtrs::rnbd::DeviceInfo& info) {
  const std::lock_guard guard(referee_);
  const std::uint64_t size = capacity_of(models_[session.server].file_of(session.number));
  if (info.size != size)
    report("wrong-data", fmt::format("a device of {} bytes is said to have {}", size, info.size));
}

void Judge::server_closed(int server, int error) {
  const std::lock_guard guard(referee_);
  if (error == 0 && (disks_.sync_error(server) != 0 || !disks_.all_durable(server)))
    report("lost-data", "the server closed with success, and not all that was written is durable");
  if (error != 0 && disks_.sync_error(server) == 0)
    report("wrong-error",
           fmt::format("the server closed with {}, and no fdatasync had failed", errno_name(error)));
}

void Judge::all_gone() {
  const std::lock_guard guard(referee_);
  if (disks_.has_open_files()) report("leak", "an RNBD server has gone, and has left a file open");
}

void Judge::check_outcome(std::string_view what, std::optional<int> due, int error) {
  if (!due || *due == error) return;
  if (error == 0)
    return report("missed-refusal", fmt::format("{} succeeded, and {} is due", what, errno_name(*due)));
  report(*due == 0 ? "needless-refusal" : "wrong-error",
         fmt::format("{} failed with {}, and {} is due", what, errno_name(error),
                     *due == 0 ? "success" : errno_name(*due)));
}

Judge::Ticket Judge::opening(const Open& open) {
  const std::lock_guard guard(referee_);
  const Session session{open.server, open.client,
                        models_[open.server].opening(open.client, open.device, open.access),
                        referee_.breaks(open.client)};
  open_sessions_.push_back(session);
  return {.session = session, .disk_failures = disks_.failures().size()};
}

void Judge::opened(const Ticket& ticket, rtrs::Error error) {
  const std::lock_guard guard(referee_);
  const Session& session = ticket.session;
  Model& model = model_of(session);
  const std::string_view what = error.code != 0 ? error.what : "";
  const bool answered =
      what == "the device's name" ||
      (what == "opening the device" && error.code != ECONNABORTED && error.code != ETIMEDOUT);
  if (error.code == 0 || (answered && !explains(ticket, error.code)))
    check_outcome("an open", model.open_error(session.number), error.code);
  if (error.code == 0) return model.opened(session.number);
  // Only a server that has said no is sure not to hold the file.
  if (!answered) model.doubt(session.number);
  model.closed(session.number);
  forget(session);
}

void Judge::forget(const Session& session) {
  std::erase_if(open_sessions_, [&](const Session& each) {
    return each.server == session.server && each.number == session.number;
  });
}

Judge::Ticket Judge::closing(const Session& session) {
  const Ticket ticket = begin(session, {Io::Mix::flush});
  const std::lock_guard guard(referee_);
  model_of(session).closing(session.number);

  return ticket;
}

void Judge::closed(const Ticket& ticket, bool succeeded) {
  const std::lock_guard guard(referee_);
  Model& model = model_of(ticket.session);
  const Model::Session number = ticket.session.number;
  if (!succeeded) model.doubt(number);
  if (!model.in_doubt(number)) check_durable(ticket, "its writer has closed the device", number);
  model.end(number, ticket.command, ticket.began, false);
  model.closed(number);
  forget(ticket.session);
}

bool Judge::in_doubt(const Session& session) {
  const std::lock_guard guard(referee_);
  const Model& model = model_of(session);
  return model.in_doubt(session.number) || model.is_closing(session.number);
}

Judge::Ticket Judge::watch(const Session& session) {
  const std::lock_guard guard(referee_);
  return {.session = session, .disk_failures = disks_.failures().size()};
}

bool Judge::disk_gave(const Ticket& ticket, int error) {
  const std::lock_guard guard(referee_);
  return explains(ticket, error);
}

bool Judge::explains(const Ticket& ticket, int error) const {
  if (error == ENOMEM && referee_.excuses.ran_out) return true;
  const Io::Mix operation = ticket.command.operation;
  const bool syncs = operation == Io::Mix::flush || operation == Io::Mix::durable_write;
  const int file = models_[ticket.session.server].file_of(ticket.session.number);
  const std::vector<Disks::Failure>& failures = disks_.failures();
  for (std::size_t at = 0; at < failures.size(); ++at) {
    const Disks::Failure& failure = failures[at];
    if (failure.server != ticket.session.server || failure.error != error) continue;
    if (failure.file < 0 ? at >= ticket.disk_failures && ticket.began == 0
                         : failure.file == file && error != EINTR &&
                               (failure.of_sync ? syncs : at >= ticket.disk_failures))
      return true;
  }
  return false;
}

Judge::Ticket Judge::begin(const Session& session, const Command& command) {
  const std::lock_guard guard(referee_);
  Model& model = model_of(session);
  const std::optional<int> due = model.command_error(session.number, command);
  return {session, command, due, due.value_or(0) == 0 ? model.begin(session.number, command) : 0,
          disks_.failures().size()};
}

void Judge::end(const Ticket& ticket, int error, std::span<const std::byte> data) {
  const bool excused =
      (is_link_error(error) && in_doubt(ticket.session)) || (error != 0 && disk_gave(ticket, error));
  const std::lock_guard guard(referee_);

  Model& model = model_of(ticket.session);
  // A server with smaller chunks may have started while the call was being made.
  const bool outgrown = error == EMSGSIZE && model.may_be_too_long(ticket.command);
  if (!excused && !outgrown && ticket.due != error)
    check_outcome(describe_command(ticket.command), ticket.due, error);
  if (ticket.began == 0) return;
  // The model forgets what no call in progress can find, so it hears of a change before the check, and of any
  // other call after it.
  const bool changes = ticket.command.changes();
  if (error == 0 && !changes) check_data(ticket, data);
  model.end(ticket.session.number, ticket.command, ticket.began, error == 0);
  if (error == 0 && changes) check_data(ticket, data);
}

void Judge::check_data(const Ticket& ticket, std::span<const std::byte> data) {
  const Command& command = ticket.command;
  if (command.operation == Io::Mix::flush) return check_durable(ticket, "a flush", {});
  const int server = ticket.session.server;
  const Model& model = models_[server];
  const int file = model.file_of(ticket.session.number);
  for (std::uint64_t at = 0; at < command.size; at += sector_size) {
    const std::uint64_t sector = (command.offset + at) / sector_size;
    const auto complain = [&](std::string_view kind, std::string_view where, Content found) {
      report(kind, fmt::format("after {}, sector {} {} {}", describe_command(command), sector, where,
                               describe_content(found)));
    };
    if (command.operation == Io::Mix::read) {
      const Content found = content_of(data.subspan(at), sector);
      if (!model.may_hold(file, sector, found, ticket.began))
        return complain("wrong-data", "came back with", found);
      continue;
    }
    const Content cached = disks_.cached(server, file, sector);
    if (!model.is_no_older(file, sector, cached, ticket.began))
      return complain("wrong-data", "holds", cached);
    const Content durable = disks_.durable(server, file, sector);
    if (command.operation == Io::Mix::durable_write &&
        !model.is_no_older(file, sector, durable, ticket.began))
      return complain("lost-data", "would survive a power cut with", durable);
  }
}

void Judge::check_durable(const Ticket& ticket, std::string_view after, std::optional<Model::Session> by) {
  const int server = ticket.session.server;
  const Model& model = models_[server];
  const int file = model.file_of(ticket.session.number);
  for (const std::uint64_t sector : model.changed_sectors(file, by)) {
    const Content durable = disks_.durable(server, file, sector);
    if (model.may_hold(file, sector, durable, ticket.began)) continue;
    return report("lost-data", fmt::format("after {}, sector {} would survive a power cut with {}", after,
                                           sector, describe_content(durable)));
  }
}

}  // namespace verbstorm::scenario::rnbd
