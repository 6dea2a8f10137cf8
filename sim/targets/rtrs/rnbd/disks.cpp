#include "sim/targets/rtrs/rnbd/disks.hpp"

#include <fmt/core.h>
#include <linux/magic.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "sim/core/units.hpp"

namespace verbstorm::scenario::rnbd {
namespace {

int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace

// One call on a descriptor, which has the referee's lock but while it is delayed.
class Disks::Call {
 public:
  Call(Disks& disks, int descriptor) : disks_(disks) {
    disks.stage_.environment.scheduling_point({});
    guard_ = std::unique_lock(disks.referee_);
    if (const auto found = disks.openings_.find(descriptor); found != disks.openings_.end()) {
      opening = found->second;
    } else {
      disks.stage_.recorder.report({"use-after-destroy", "the RNBD server used a file that it had closed"});
    }
  }

  // Takes the call's time, and returns the errno that it is to fail with, or 0.
  int suffer(Disk::Call call, std::string_view name) {
    Disk& behaviour = disks_.behaviour_;
    const bool struck = behaviour.call == call || behaviour.call == Disk::Call::any;
    const int error = struck && behaviour.fail != 0 && behaviour.times-- > 0 ? behaviour.fail : 0;
    const Duration delay =
        struck && !disks_.servers_[opening.server].in_memory ? behaviour.delay : Duration{};
    disks_.stage_.recorder.record(
        mix(static_cast<std::uint64_t>(call), static_cast<std::uint64_t>(error)), [&] {
          return TraceLine{.kind = error != 0 ? TraceKind::fault : TraceKind::note,
                           .text = std::string(name),
                           .remark = error != 0 ? "the disk fails it with " + errno_name(error) : ""};
        });
    if (delay != Duration{}) wait(delay);
    if (error != 0)
      disks_.failures_.push_back({opening.server, call == Disk::Call::open ? some_name : opening.entry.file,
                                  error, call == Disk::Call::sync});
    return error;
  }

  Opening opening;

 private:
  void wait(Duration delay) {
    Environment& environment = disks_.stage_.environment;
    const Time end = environment.now() + delay;
    WaitQueue nobody;
    environment.begin_injected_delay();
    while (environment.wait(nobody, end, {"the disk", {}})) continue;
    environment.end_injected_delay();
  }

  Disks& disks_;
  std::unique_lock<Referee> guard_;
};

Disks::Disks(Stage& stage) : stage_(stage), referee_(*stage.referee) {
  for (Server& server : servers_) {
    for (int file = 0; file < file_count; ++file) server.files[file].size = size_of_file(file);
  }
  rtrs::rnbd::set_files(this);
}

Disks::~Disks() {
  rtrs::rnbd::set_files(nullptr);
}

std::string Disks::folder_of(int server) {
  return std::to_string(server);
}

void Disks::server_starting(int server, bool in_memory) {
  servers_[server].in_memory = in_memory;
  servers_[server].sync_error = 0;
  for (File& file : servers_[server].files) {
    for (auto& [number, sector] : file.sectors) sector = {sector.cached, sector.cached};
  }
}

Disks::Sector Disks::sector_at(int server, int file, std::uint64_t sector) const {
  const auto& sectors = servers_[server].files[file].sectors;
  const auto found = sectors.find(sector);
  return found != sectors.end() ? found->second : Sector{};
}

Content Disks::cached(int server, int file, std::uint64_t sector) const {
  return sector_at(server, file, sector).cached;
}

Content Disks::durable(int server, int file, std::uint64_t sector) const {
  return sector_at(server, file, sector).durable;
}

bool Disks::all_durable(int server) const {
  return std::ranges::all_of(servers_[server].files, [](const File& file) {
    return std::ranges::all_of(file.sectors,
                               [](const auto& each) { return each.second.durable == each.second.cached; });
  });
}

// A file that has lost data is pinned by a duplicate, for good.
bool Disks::has_devices_open(int server) const {
  return std::ranges::any_of(openings_, [&](const auto& each) {
    return each.second.server == server && each.second.entry.kind != Entry::Kind::folder &&
           !each.second.duplicate;
  });
}

int Disks::add(Opening opening) {
  openings_[next_descriptor_] = opening;
  return next_descriptor_++;
}

int Disks::open(const char* path, int /*flags*/) {
  const std::lock_guard guard(referee_);
  for (int server = 0; server < max_servers; ++server) {
    if (path == folder_of(server)) return add({server, {Entry::Kind::folder}});
  }
  return fail_with(ENOENT);
}

int Disks::openat2(int folder, const char* path, open_how how) {
  Call call(*this, folder);
  if (const int error = call.suffer(Disk::Call::open, "openat2")) {
    if (error == EXDEV) failures_.back().error = EACCES;  // As the server passes it on.
    if (std::string_view(path) == ".") failures_.back().file = the_folder;
    return fail_with(error);
  }
  const Entry entry = *path == '\0' ? Entry{} : look_up(path);
  if (entry.kind == Entry::Kind::missing) return fail_with(ENOENT);
  if (entry.kind == Entry::Kind::outside) return fail_with(EXDEV);
  if (entry.kind == Entry::Kind::pipe && (how.flags & O_PATH) == 0)
    stage_.recorder.report({"missed-refusal", "the RNBD server opened a FIFO, which has effects"});
  return add({call.opening.server, entry, (how.flags & O_ACCMODE) == O_RDWR});
}

int Disks::close(int file) {
  const Call call(*this, file);
  openings_.erase(file);
  return 0;
}

int Disks::fcntl(int file, int command, int /*argument*/) {
  Call call(*this, file);
  if (command == F_DUPFD_CLOEXEC) return add({call.opening.server, call.opening.entry, false, true});
  const int error = call.suffer(Disk::Call::open, "fcntl");
  return error != 0 ? fail_with(error) : 0;
}

int Disks::fstat(int file, struct stat* status) {
  Call call(*this, file);
  if (const int error = call.suffer(Disk::Call::open, "fstat")) return fail_with(error);
  const Entry::Kind kind = call.opening.entry.kind;
  *status = {};
  status->st_mode = kind == Entry::Kind::file ? S_IFREG : kind == Entry::Kind::pipe ? S_IFIFO : S_IFDIR;
  status->st_ino = static_cast<ino_t>(call.opening.entry.file);
  status->st_size = static_cast<off_t>(file_of(call.opening).size);
  return 0;
}

int Disks::fstatfs(int file, struct statfs* system) {
  const Call call(*this, file);
  system->f_type = servers_[call.opening.server].in_memory ? TMPFS_MAGIC : EXT4_SUPER_MAGIC;
  return 0;
}

ssize_t Disks::copy_out(const Opening& opening, std::span<std::byte> bytes, std::uint64_t offset) {
  const std::uint64_t size = file_of(opening).size;
  const std::size_t most = behaviour_.short_transfers ? sector_size : bytes.size();
  bytes = bytes.first(std::min({bytes.size(), most, size - std::min(size, offset)}));
  for (std::size_t done = 0; done < bytes.size();) {
    const std::uint64_t sector = (offset + done) / sector_size;
    std::array<std::byte, sector_size> whole;
    fill_sectors(whole, sector, cached(opening.server, opening.entry.file, sector));
    const std::size_t skipped = (offset + done) % sector_size;
    const std::size_t count = std::min(sector_size - skipped, bytes.size() - done);
    std::copy_n(whole.data() + skipped, count, bytes.data() + done);
    done += count;
  }
  return std::ssize(bytes);
}

ssize_t Disks::pread(int file, void* data, size_t size, off_t at) {
  Call call(*this, file);
  if (const int error = call.suffer(Disk::Call::read, "pread")) return fail_with(error);
  if (behaviour_.truncated) {
    failures_.push_back({call.opening.server, call.opening.entry.file, EIO, false});
    return 0;
  }
  return copy_out(call.opening, {static_cast<std::byte*>(data), size}, static_cast<std::uint64_t>(at));
}

ssize_t Disks::pread_nowait(int file, iovec part, off_t at) {
  const Call call(*this, file);
  if (behaviour_.truncated) return 0;
  if (behaviour_.cold) return fail_with(behaviour_.fail == EOPNOTSUPP ? EOPNOTSUPP : EAGAIN);
  return copy_out(call.opening, {static_cast<std::byte*>(part.iov_base), part.iov_len},
                  static_cast<std::uint64_t>(at));
}

ssize_t Disks::pwrite(int file, const void* data, size_t size, off_t at) {
  Call call(*this, file);
  if (!call.opening.writable) return fail_with(EBADF);
  if (const int error = call.suffer(Disk::Call::write, "pwrite")) return fail_with(error);
  const auto offset = static_cast<std::uint64_t>(at);
  const std::span bytes(static_cast<const std::byte*>(data),
                        behaviour_.short_transfers ? std::min(size, sector_size) : size);
  File& written = file_of(call.opening);
  for (std::size_t done = 0; done < bytes.size(); done += sector_size) {
    const std::uint64_t number = (offset + done) / sector_size;
    Sector& sector = written.sectors[number];
    sector.cached = bytes.size() - done < sector_size ? garbage : content_of(bytes.subspan(done), number);
    sector.changed = ++changes_;
  }
  written.size = std::max(written.size, offset + bytes.size());
  return std::ssize(bytes);
}

int Disks::fallocate(int file, int /*mode*/, off_t at, off_t size) {
  Call call(*this, file);
  if (!call.opening.writable) return fail_with(EBADF);
  if (size <= 0) return fail_with(EINVAL);
  if (behaviour_.no_fallocate) return fail_with(EOPNOTSUPP);
  if (const int error = call.suffer(Disk::Call::allocate, "fallocate")) return fail_with(error);
  auto& sectors = file_of(call.opening).sectors;
  const auto end = sectors.lower_bound(static_cast<std::uint64_t>(at + size) / sector_size);
  for (auto each = sectors.lower_bound(static_cast<std::uint64_t>(at) / sector_size); each != end; ++each) {
    each->second.cached = 0;
    each->second.changed = ++changes_;
  }
  return 0;
}

int Disks::fdatasync(int file) {
  Call call(*this, file);
  auto& sectors = file_of(call.opening).sectors;
  std::vector<std::pair<Sector*, Sector>> dirty;
  for (auto& [number, sector] : sectors) {
    if (sector.changed > sector.cleaned) dirty.emplace_back(&sector, sector);
  }
  const int error = call.suffer(Disk::Call::sync, "fdatasync");
  if (error == EINTR) return fail_with(error);
  for (const auto& [sector, before] : dirty) {
    if (before.changed <= sector->cleaned) continue;
    sector->cleaned = before.changed;
    if (error == 0) sector->durable = before.cached;
  }
  if (error == 0) return 0;
  servers_[call.opening.server].sync_error = error;
  return fail_with(error);
}

}  // namespace verbstorm::scenario::rnbd
