#include "rtrs/rnbd/device_link.hpp"

#include <algorithm>
#include <cerrno>
#include <limits>

namespace rtrs::rnbd {
namespace {

// The server may refuse a writer for as long as it holds on to the session that was lost.
constexpr Duration reopen_pause = std::chrono::milliseconds(250);

tl::unexpected<Error> failure(int code, const char* what) {
  return tl::unexpected(Error{code, what});
}

DeviceInfo describe(const wire::OpenReply& reply, const SessionLimits& limits) {
  const std::size_t block_size = reply.logical_block_size;
  const auto whole_blocks = [block_size](std::uint64_t size) { return size / block_size * block_size; };
  const auto range_limit = [&](std::uint64_t sectors) {
    return whole_blocks(
        std::min<std::uint64_t>(sectors * wire::sector_size, std::numeric_limits<int>::max()));
  };
  return {.size = whole_blocks(reply.sectors * wire::sector_size),
          .block_size = block_size,
          .max_io_size = whole_blocks(limits.max_io_size),
          .max_discard_size = range_limit(reply.max_discard_sectors),
          .max_write_zeroes_size = range_limit(reply.max_write_zeroes_sectors),
          .queue_depth = std::max<std::size_t>(limits.queue_depth - 1, 1)};
}

}  // namespace

Result<> DeviceLink::open(ClientOptions options) {
  if (request_.path.size() > wire::max_path_length) return failure(ENAMETOOLONG, "the device's name");
  if (request_.path.empty() || request_.path.find('\0') != std::string::npos) {
    return failure(EINVAL, "the device's name");
  }
  patience_ = options.connect_timeout;
  options.on_link = [this, theirs = std::move(options.on_link)](LinkEvent event) {
    on_link(event);
    if (theirs) theirs(event);
  };
  auto session = rtrs::Client::open(std::move(options));
  if (!session) return tl::unexpected(session.error());
  session_ = std::move(*session);
  if (session_->limits().queue_depth > 1) {
    auto permit = session_->get_permit(Lane::service());
    if (!permit) return tl::unexpected(permit.error());
    reserved_ = std::move(*permit);
  }
  keeper_ = rt::Thread("rnbd open", [this] { keep_open(); });
  if (!keeper_.running()) return failure(EAGAIN, "starting a thread");

  rt::Lock lock(mutex_);
  changed_.wait_until(lock, rt::deadline_after(patience_),
                      [this] { return is_open_ || last_error_.code != 0; });
  if (is_open_) return {};
  closing_ = true;
  return tl::unexpected(last_error_.code != 0 ? last_error_ : Error{ETIMEDOUT, "opening the device"});
}

Result<> DeviceLink::close() {
  const rt::Lock one_closer(close_mutex_);
  if (!keeper_.running()) return {};
  rt::Lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  const bool was_open = is_open_;
  if (was_open) changed_.wait_until(lock, rt::deadline_after(patience_), [this] { return finished_; });
  const Error outcome = finished_ ? last_error_ : Error{ETIMEDOUT, "closing the device"};
  lock.unlock();
  session_->close();
  keeper_.join();
  if (was_open && outcome.code != 0) return tl::unexpected(outcome);
  return {};
}

Result<> DeviceLink::wait_until_open(Duration limit) {
  rt::Lock lock(mutex_);
  changed_.wait_until(lock, rt::deadline_after(limit), [this] { return is_open_ || closing_; });
  if (closing_) return failure(ECONNABORTED, "the device is closed");
  if (is_open_) return {};
  return tl::unexpected(last_error_.code != 0 ? last_error_ : Error{ETIMEDOUT, "waiting for the server"});
}

std::optional<DeviceLink::Opened> DeviceLink::opened() const {
  const rt::Lock lock(mutex_);
  return is_open_ && !closing_ ? std::optional(opened_) : std::nullopt;
}

DeviceInfo DeviceLink::last_info() const {
  const rt::Lock lock(mutex_);
  return opened_.info;
}

void DeviceLink::forgotten(std::uint64_t opens) {
  const rt::Lock lock(mutex_);
  if (opens != opened_.info.opens) return;
  is_open_ = false;
  changed_.notify_all();
}

void DeviceLink::on_link(LinkEvent event) {
  const rt::Lock lock(mutex_);
  link_up_ = event == LinkEvent::reconnected;
  if (!link_up_) {
    is_open_ = false;
    ++link_losses_;
  }
  changed_.notify_all();
}

void DeviceLink::keep_open() {
  rt::Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return closing_ || (link_up_ && !is_open_); });
    if (closing_) break;
    const std::uint64_t losses = link_losses_;
    lock.unlock();
    Result<Opened> opened = open_device();
    lock.lock();
    last_error_ = opened ? Error{} : opened.error();
    if (opened && losses == link_losses_) {
      opened->info.opens = opened_.info.opens + 1;
      opened_ = *opened;
      is_open_ = true;
    }
    changed_.notify_all();
    if (!opened) changed_.wait_until(lock, rt::deadline_after(reopen_pause), [this] { return closing_; });
  }
  if (is_open_) {
    const auto header = wire::encode(wire::Close{opened_.id});
    lock.unlock();
    const Result<> closed = call(header, {}, "closing the device");
    lock.lock();
    if (!closed) last_error_ = closed.error();
  }
  finished_ = true;
  changed_.notify_all();
}

Result<DeviceLink::Opened> DeviceLink::open_device() {
  std::array<std::byte, wire::session_info_size> info{};
  if (auto sent = call(wire::encode(wire::SessionInfo{}), info, "RNBD session info"); !sent) {
    return tl::unexpected(sent.error());
  }
  if (!wire::decode_session_info_reply(info)) return failure(EPROTO, "RNBD session info");

  std::array<std::byte, wire::open_reply_size> answer{};
  if (auto sent = call(wire::encode(request_), answer, "opening the device"); !sent) {
    return tl::unexpected(sent.error());
  }
  const auto reply = wire::decode_open_reply(answer);
  if (!reply) return failure(EPROTO, "opening the device");
  const Opened opened{reply->device, describe(*reply, session_->limits())};
  if (opened.info.max_io_size == 0) return failure(EMSGSIZE, "the device's block size");
  return opened;
}

// Only the keeper calls this. It has no time limit, since closing the session ends it.
Result<> DeviceLink::call(std::span<const std::byte> header, std::span<std::byte> reply, const char* what) {
  Result<Permit> borrowed = reserved_ ? Permit() : session_->get_permit(Lane::service());
  if (!borrowed) return tl::unexpected(borrowed.error());
  const Permit& permit = reserved_ ? reserved_ : *borrowed;
  const auto done = [this](int error) {
    const rt::Lock lock(mutex_);
    call_result_ = error;
    changed_.notify_all();
  };
  const ReadSegment room{reply};
  auto sent = reply.empty() ? session_->write(permit, header, {}, done)
                            : session_->read(permit, header, {&room, 1}, done);
  if (!sent) return sent;
  rt::Lock lock(mutex_);
  changed_.wait(lock, [this] { return call_result_.has_value(); });
  if (const int error = *std::exchange(call_result_, std::nullopt)) return failure(error, what);
  return {};
}

}  // namespace rtrs::rnbd
