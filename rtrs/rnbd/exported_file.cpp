#include "rtrs/rnbd/exported_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>

namespace rtrs::rnbd {
namespace {

template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

ExportedFile::ExportedFile(Parts parts)
    : parts_(std::move(parts)), claimed_(parts_.access != Access::read_only) {}

ExportedFile::~ExportedFile() {
  give_up_claim();
  settle();
}

std::uint64_t ExportedFile::capacity() const {
  return (parts_.size + wire::sector_size - 1) / wire::sector_size * wire::sector_size;
}

int ExportedFile::check_range(std::uint64_t offset, std::uint64_t length) const {
  if (offset % wire::sector_size != 0 || length % wire::sector_size != 0) return EINVAL;
  return offset <= capacity() && length <= capacity() - offset ? 0 : EINVAL;
}

int ExportedFile::check_change(std::uint64_t offset, std::uint64_t length) const {
  return parts_.access == Access::read_only ? EROFS : check_range(offset, length);
}

int ExportedFile::read(std::uint64_t offset, std::span<std::byte> data) {
  if (const int error = check_range(offset, data.size())) return error;
  while (!data.empty()) {
    const ssize_t count = uninterrupted([&] {
      return files().pread(parts_.descriptor.get(), data.data(), data.size(), static_cast<off_t>(offset));
    });
    if (count < 0) return disk_error("pread", errno);
    // A part of a sector is the file's end. It is not added to, since a write may fill that sector meanwhile.
    const auto got = static_cast<std::size_t>(count);
    const std::size_t kept = got < wire::sector_size ? got : got - got % wire::sector_size;
    data = data.subspan(kept);
    offset += kept;
    if (kept < wire::sector_size) break;
  }
  if (!data.empty() && offset < parts_.size) return disk_error("it has been truncated", EIO);
  std::ranges::fill(data, std::byte{});
  return 0;
}

bool ExportedFile::read_cached(std::uint64_t offset, std::span<std::byte> data) {
  if (check_range(offset, data.size()) != 0 || !can_read_cached_.load()) return false;
  const iovec part{data.data(), data.size()};
  const ssize_t count = files().pread_nowait(parts_.descriptor.get(), part, static_cast<off_t>(offset));
  if (count < 0 && errno == EOPNOTSUPP) can_read_cached_.store(false);
  return count == static_cast<ssize_t>(data.size());
}

int ExportedFile::write(std::uint64_t offset, std::span<const std::byte> data) {
  int error = check_change(offset, data.size());
  if (error != 0) return error;
  while (!data.empty()) {
    const ssize_t count = uninterrupted([&] {
      return files().pwrite(parts_.descriptor.get(), data.data(), data.size(), static_cast<off_t>(offset));
    });
    if (count <= 0) {
      error = disk_error("pwrite", count < 0 ? errno : EIO);
      break;
    }
    data = data.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
  mark_changed();
  return error;
}

int ExportedFile::allocate(int mode, std::uint64_t offset, std::uint64_t length) {
  if (length == 0) return 0;
  const int result = uninterrupted([&] {
    return files().fallocate(parts_.descriptor.get(), mode | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                             static_cast<off_t>(length));
  });
  const int error = result < 0 ? errno : 0;
  mark_changed();
  return error == 0 || error == EOPNOTSUPP ? error : disk_error("fallocate", error);
}

// A failing disk fails every request, so an error is not reported twice in a row.
int ExportedFile::disk_error(const char* call, int error) {
  if (last_disk_error_.exchange(error) != error) parts_.on_disk_error(call, error);
  return error;
}

int ExportedFile::discard(std::uint64_t offset, std::uint64_t length) {
  if (const int error = check_change(offset, length)) return error;
  const int error = allocate(FALLOC_FL_PUNCH_HOLE, offset, length);
  return error == EOPNOTSUPP ? 0 : error;  // A discard is only advice.
}

int ExportedFile::write_zeroes(std::uint64_t offset, std::uint64_t length) {
  if (const int error = check_change(offset, length)) return error;
  for (const int mode : {FALLOC_FL_ZERO_RANGE, FALLOC_FL_PUNCH_HOLE}) {
    if (const int error = allocate(mode, offset, length); error != EOPNOTSUPP) return error;
  }
  static const std::array<std::byte, 65536> zeros{};
  for (std::uint64_t done = 0; done < length; done += zeros.size()) {
    const std::size_t count = std::min<std::uint64_t>(zeros.size(), length - done);
    if (const int error = write(offset + done, std::span(zeros).first(count))) return error;
  }
  return 0;
}

void ExportedFile::mark_changed() {
  const auto covering = static_cast<std::uint64_t>(ticket());
  std::uint64_t seen = last_change_.load();
  while (seen < covering && !last_change_.compare_exchange(seen, covering)) {
  }
}

ExportedFile::Ticket ExportedFile::ticket() {
  // A sync that has already begun may have missed the caller's data.
  return Ticket{parts_.inode->syncs_begun.load() + 1};
}

int ExportedFile::flush(Ticket ticket) {
  Inode& inode = *parts_.inode;
  const std::lock_guard lock(inode.sync_mutex);
  if (inode.lost.load() != 0 || Ticket{inode.syncs_ended} >= ticket) return inode.lost.load();
  inode.syncs_begun.fetch_add(1);
  if (uninterrupted([&] { return files().fdatasync(parts_.descriptor.get()); }) < 0) {
    inode.lost.store(errno);
    inode.pin = File(files().fcntl(parts_.descriptor.get(), F_DUPFD_CLOEXEC, 0));
    parts_.on_data_lost(inode.lost.load());
  }
  ++inode.syncs_ended;
  return inode.lost.load();
}

int ExportedFile::settle() {
  const std::uint64_t change = last_change_.load();
  return change == 0 ? 0 : flush(Ticket{change});
}

void ExportedFile::give_up_claim() {
  if (claimed_.exchange(false)) parts_.inode->writers.fetch_sub(1);
}

}  // namespace rtrs::rnbd
