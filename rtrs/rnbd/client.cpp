#include <cerrno>
#include <deque>
#include <rtrs/rnbd.hpp>
#include <vector>

#include "rtrs/rnbd/device_link.hpp"

namespace rtrs::rnbd {
namespace {

using wire::Operation;

struct Command {
  Operation operation = Operation::read;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  bool fua = false;
  ReadSegment into;
  WriteSegment from;
};

std::uint64_t max_length(Operation operation, const DeviceInfo& info) {
  if (operation == Operation::discard) return info.max_discard_size;
  return operation == Operation::write_zeroes ? info.max_write_zeroes_size : info.max_io_size;
}

// The kernel's server checks neither the access mode nor the alignment.
Error check(const Command& command, const DeviceInfo& info, Access access) {
  if (command.operation == Operation::flush) return {};
  if (command.operation != Operation::read && access == Access::read_only) {
    return {EROFS, "the device was opened read-only"};
  }
  const std::uint64_t longest = max_length(command.operation, info);
  if (longest == 0) return {EOPNOTSUPP, "the device lacks the operation"};
  if (command.length > longest) return {EMSGSIZE, "the request is longer than the device takes"};
  if (command.length == 0 || ((command.offset | command.length) & (info.block_size - 1)) != 0) {
    return {EINVAL, "the request is not of whole blocks"};
  }
  if (command.offset > info.size || command.length > info.size - command.offset) {
    return {EINVAL, "the request passes the end of the device"};
  }
  return {};
}

}  // namespace

struct Client::State {
  // A caller's completion waits here, so that the one given to RTRS is small enough to need no allocation.
  // Slots cannot go by permit: a dropped permit may be in use again before its completion has run.
  struct Pending {
    std::uint64_t opens = 0;
    Completion done;
  };

  State(std::string device, Access access) : link(std::move(device), access) {}

  Result<> submit(const Permit& permit, const Command& command, Completion done) {
    const auto opened = link.opened();
    if (!opened) return tl::unexpected(Error{ENOTCONN, "the device is not open"});
    if (const Error error = check(command, opened->info, link.access()); error.code != 0) {
      return tl::unexpected(error);
    }
    if (!done) return tl::unexpected(Error{EINVAL, "a request needs a completion callback"});
    Pending& slot = occupy({opened->info.opens, std::move(done)});
    Result<> sent = send(permit, opened->id, command, [this, &slot](int error) { complete(slot, error); });
    if (!sent) vacate(slot);
    return sent;
  }

  Result<> send(const Permit& permit, std::uint32_t device, const Command& command, Completion done) const {
    const auto header = wire::encode(wire::Io{.device = device,
                                              .sector = command.offset / wire::sector_size,
                                              .operation = command.operation,
                                              .sync = true,
                                              .fua = command.fua,
                                              .length = static_cast<std::uint32_t>(command.length)});
    if (command.operation == Operation::read || command.operation == Operation::flush) {
      const std::size_t segments = command.into.bytes.empty() ? 0 : 1;
      return link.session().read(permit, header, {&command.into, segments}, std::move(done));
    }
    const std::size_t segments = command.from.bytes.empty() ? 0 : 1;
    return link.session().write(permit, header, {&command.from, segments}, std::move(done));
  }

  void complete(Pending& slot, int error) {
    if (error == ENOTCONN) link.forgotten(slot.opens);
    vacate(slot)(error);
  }

  Pending& occupy(Pending contents) {
    const rt::Lock lock(slots_mutex);
    if (vacant.empty()) return slots.emplace_back(std::move(contents));
    Pending& slot = *vacant.back();
    vacant.pop_back();
    return slot = std::move(contents);
  }

  Completion vacate(Pending& slot) {
    Completion done = std::exchange(slot.done, nullptr);
    const rt::Lock lock(slots_mutex);
    vacant.push_back(&slot);
    return done;
  }

  // These outlive the link, whose end completes what is in flight.
  rt::Mutex slots_mutex;
  std::deque<Pending> slots;
  std::vector<Pending*> vacant;
  DeviceLink link;
};

Result<std::unique_ptr<Client>> Client::open(ClientOptions options, std::string device, Access access) {
  auto state = std::make_unique<State>(std::move(device), access);
  if (auto opened = state->link.open(std::move(options)); !opened) return tl::unexpected(opened.error());
  return std::unique_ptr<Client>(new Client(std::move(state)));
}

Client::Client(std::unique_ptr<State> state) : state_(std::move(state)) {}

// Closes first, since a completion that runs then may call this object.
Client::~Client() {
  static_cast<void>(close());
}

Result<> Client::close() {
  return state_->link.close();
}

rtrs::Client& Client::session() {
  return state_->link.session();
}

DeviceInfo Client::info() const {
  return state_->link.last_info();
}

Result<> Client::wait_until_open(Duration limit) {
  return state_->link.wait_until_open(limit);
}

Result<> Client::read(const Permit& permit, std::uint64_t offset, ReadSegment data, Completion done) {
  return state_->submit(permit, {Operation::read, offset, data.bytes.size(), false, data}, std::move(done));
}

Result<> Client::write(const Permit& permit, std::uint64_t offset, WriteSegment data, Completion done) {
  return state_->submit(permit, {Operation::write, offset, data.bytes.size(), false, {}, data},
                        std::move(done));
}

Result<> Client::write_durably(const Permit& permit, std::uint64_t offset, WriteSegment data,
                               Completion done) {
  return state_->submit(permit, {Operation::write, offset, data.bytes.size(), true, {}, data},
                        std::move(done));
}

Result<> Client::flush(const Permit& permit, Completion done) {
  return state_->submit(permit, {Operation::flush}, std::move(done));
}

Result<> Client::discard(const Permit& permit, std::uint64_t offset, std::uint64_t length, Completion done) {
  return state_->submit(permit, {Operation::discard, offset, length}, std::move(done));
}

Result<> Client::write_zeroes(const Permit& permit, std::uint64_t offset, std::uint64_t length,
                              Completion done) {
  return state_->submit(permit, {Operation::write_zeroes, offset, length}, std::move(done));
}

}  // namespace rtrs::rnbd
