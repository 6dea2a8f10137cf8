#include "rtrs/rnbd/served_session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>

namespace rtrs::rnbd {
namespace {

using wire::Operation;

constexpr std::size_t transfer_threads = 4;
constexpr std::uint16_t page_size = 4096;
// Bounds the work that one request can ask for.
constexpr std::uint32_t max_range_size = 256 << 20;

bool has_room(const Request& request, std::size_t size) {
  return request.direction() == Direction::read && request.data().size() >= size;
}

void fill(const Request& request, std::span<const std::byte> reply) {
  std::ranges::copy(reply, request.data().begin());
}

int answer(const wire::SessionInfo& theirs, const Request& request) {
  if (!has_room(request, wire::session_info_size)) return EINVAL;
  fill(request, wire::encode_reply(wire::SessionInfo{std::min(theirs.version, wire::protocol_version)}));
  return 0;
}

// The RNBD header must agree with the RTRS request that carried it.
int check(const wire::Io& io, const Request& request) {
  const std::size_t carried = request.data().size();
  if (io.operation == Operation::flush) return carried == 0 && io.length == 0 ? 0 : EINVAL;
  if (io.operation == Operation::secure_erase) return EOPNOTSUPP;
  if (io.sector > std::numeric_limits<std::uint64_t>::max() / wire::sector_size) return EINVAL;
  if (io.operation == Operation::discard || io.operation == Operation::write_zeroes) {
    return carried == 0 && io.length <= max_range_size ? 0 : EINVAL;
  }
  const Direction direction = io.operation == Operation::read ? Direction::read : Direction::write;
  return request.direction() == direction && carried == io.length ? 0 : EINVAL;
}

int perform(const wire::Io& io, ExportedFile& file, std::span<std::byte> data) {
  const std::uint64_t offset = io.sector * wire::sector_size;
  switch (io.operation) {
    case Operation::read:
      return file.read(offset, data);
    case Operation::write:
      return file.write(offset, data);
    case Operation::discard:
      return file.discard(offset, io.length);
    case Operation::write_zeroes:
      return file.write_zeroes(offset, io.length);
    default:
      return EINVAL;
  }
}

wire::OpenReply describe(std::uint32_t id, const ExportedFile& file, std::size_t max_io_size) {
  const std::uint32_t range_sectors =
      file.access() == Access::read_only ? 0 : max_range_size / wire::sector_size;
  return {.device = id,
          .sectors = file.capacity() / wire::sector_size,
          .max_io_sectors = static_cast<std::uint32_t>(max_io_size / wire::sector_size),
          .max_write_zeroes_sectors = range_sectors,
          .max_discard_sectors = range_sectors,
          .discard_granularity = page_size,
          .physical_block_size = page_size,
          .max_segments = 128,
          .fua = true,
          .write_back = true};
}

std::string_view name(Access access) {
  if (access == Access::migration) return "for migration";
  return access == Access::read_only ? "read-only" : "for writing";
}

}  // namespace

std::string printable(std::string_view text) {
  return fmt::format("{:?}", text);
}

ServedSession::ServedSession(const ServerSession& session, std::size_t max_io_size, ExportFolder& folder,
                             FailedCloses& failed_closes, Log log)
    : name_(session.name),
      max_io_size_(max_io_size),
      folder_(folder),
      failed_closes_(failed_closes),
      log_(std::move(log)),
      // A client may still use an id from before a restart. That must not name another file.
      next_id_(static_cast<std::uint32_t>(rt::runtime().random())),
      in_turn_("rnbd sync", session.queue_depth, 1, [this](Job& job) { run_in_turn(job); }),
      transfers_("rnbd io", session.queue_depth, transfer_threads, [this](Job& job) { transfer(job); }) {}

void ServedSession::Job::end_change() {
  if (change != 0) file->changes().end(std::exchange(change, 0));
}

void ServedSession::Job::finish(int error) {
  end_change();
  file.reset();
  request.reply(error);
}

void ServedSession::defer(WorkQueue<Job>& queue, Job& job) {
  if (!queue.push(job)) job.finish(ENOMEM);
}

void ServedSession::serve(Request request) {
  auto message = wire::decode_request(request.header());
  if (!message) return request.reply(EINVAL);
  if (const auto* info = std::get_if<wire::SessionInfo>(&*message))
    return request.reply(answer(*info, request));
  Job job{std::move(request), std::move(*message)};
  if (std::holds_alternative<wire::Io>(job.message)) return start_io(job);
  defer(in_turn_, job);
}

void ServedSession::start_io(Job& job) {
  const auto& io = std::get<wire::Io>(job.message);
  if (const int error = check(io, job.request)) return job.finish(error);
  attach_file(job, io);
  if (!job.file) return job.finish(ENOTCONN);
  if (io.operation == Operation::flush) return start_sync(job);

  // A handover to another thread costs more than a copy from memory.
  const bool is_read = io.operation == Operation::read;
  if (job.file->in_memory() && (is_read || io.operation == Operation::write)) return transfer(job);
  if (is_read && job.file->read_cached(io.sector * wire::sector_size, job.request.data()))
    return job.finish(0);
  defer(transfers_, job);
}

void ServedSession::transfer(Job& job) {
  const auto& io = std::get<wire::Io>(job.message);
  const int error = perform(io, *job.file, job.request.data());
  job.end_change();
  if (error == 0 && io.fua && io.operation != Operation::read) return start_sync(job);
  job.finish(error);
}

void ServedSession::start_sync(Job& job) {
  job.ticket = job.file->ticket();
  defer(in_turn_, job);
}

void ServedSession::run_in_turn(Job& job) {
  if (const auto* opening = std::get_if<wire::Open>(&job.message))
    return job.finish(open(*opening, job.request));
  if (const auto* closing = std::get_if<wire::Close>(&job.message)) return job.finish(close(*closing));
  job.finish(job.file->flush(job.ticket));
}

int ServedSession::open(const wire::Open& message, Request& request) {
  if (!has_room(request, wire::open_reply_size)) return EINVAL;
  const auto id = find_or_add(message);
  if (!id) {
    log_(fmt::format("may not open {} {}: {}", printable(message.path), name(message.access),
                     std::generic_category().message(id.error())));
    return id.error();
  }
  const std::shared_ptr<ExportedFile> file = find(*id);
  // An earlier writer may have given up a write that is still on its way to the disk.
  if (message.access != Access::read_only) file->changes().wait_out();
  log_(fmt::format("opened {} {}", printable(message.path), name(message.access)));
  fill(request, wire::encode_reply(describe(*id, *file, max_io_size_)));
  return 0;
}

tl::expected<std::uint32_t, int> ServedSession::find_or_add(const wire::Open& message) {
  rt::Lock lock(mutex_);
  for (const auto& [id, device] : devices_) {
    if (device.path != message.path) continue;
    if (device.file->access() != message.access) return tl::unexpected(EBUSY);
    return id;
  }
  if (devices_.size() >= max_devices) return tl::unexpected(EMFILE);
  lock.unlock();
  auto file = folder_.open(message.path, message.access);
  if (!file) return tl::unexpected(file.error());
  lock.lock();
  while (devices_.contains(next_id_)) ++next_id_;
  devices_.emplace(next_id_, Device{message.path, std::move(*file)});
  return next_id_++;
}

int ServedSession::close(const wire::Close& message) {
  rt::Lock lock(mutex_);
  const auto entry = devices_.extract(message.device);
  lock.unlock();
  if (entry.empty()) return failed_closes_.error_of(name_, message.device);
  const Device& device = entry.mapped();
  // The sync has to cover them.
  if (device.file->access() != Access::read_only) device.file->changes().wait_out();
  device.file->give_up_claim();
  log_(fmt::format("closed {}", printable(device.path)));
  const int error = device.file->settle();
  if (error != 0) failed_closes_.remember(name_, message.device, error);
  return error;
}

// Under the lock, so that a close either keeps the change from beginning or waits for it.
void ServedSession::attach_file(Job& job, const wire::Io& io) {
  const rt::Lock lock(mutex_);
  const auto found = devices_.find(io.device);
  if (found == devices_.end()) return;
  job.file = found->second.file;
  if (io.operation != Operation::read && io.operation != Operation::flush)
    job.change = job.file->changes().begin();
}

std::shared_ptr<ExportedFile> ServedSession::find(std::uint32_t id) {
  const rt::Lock lock(mutex_);
  const auto found = devices_.find(id);
  return found == devices_.end() ? nullptr : found->second.file;
}

std::vector<std::shared_ptr<ExportedFile>> ServedSession::give_up_files() {
  const rt::Lock lock(mutex_);
  std::vector<std::shared_ptr<ExportedFile>> files;
  for (auto& [id, device] : devices_) {
    device.file->give_up_claim();
    files.push_back(std::move(device.file));
  }
  devices_.clear();
  return files;
}

}  // namespace rtrs::rnbd
