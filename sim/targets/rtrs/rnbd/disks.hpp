#pragma once

#include <map>
#include <vector>

#include "rtrs/rnbd/files.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"
#include "sim/targets/rtrs/rnbd/folder.hpp"

namespace verbstorm::scenario::rnbd {

// The file system under every RNBD server, for as long as this lives. It has a page cache, as Linux has: a
// write is durable only after an fdatasync that began later, and one that fails drops the pages that it was
// to write, so that the next succeeds over them. Each call is a scheduling point.
class Disks final : public rtrs::rnbd::Files {
 public:
  explicit Disks(Stage& stage);
  ~Disks() override;
  Disks(const Disks&) = delete;
  Disks& operator=(const Disks&) = delete;

  static std::string folder_of(int server);

  // These need the referee's lock.
  void behave(const Disk& behaviour) { behaviour_ = behaviour; }
  // Nothing is then left of its last run's losses.
  void server_starting(int server, bool in_memory);
  [[nodiscard]] Content cached(int server, int file, std::uint64_t sector) const;
  [[nodiscard]] Content durable(int server, int file, std::uint64_t sector) const;
  [[nodiscard]] bool all_durable(int server) const;
  [[nodiscard]] bool has_open_files() const { return !openings_.empty(); }
  [[nodiscard]] bool has_devices_open(int server) const;
  // The errno of an fdatasync that has failed since the server started, or 0.
  [[nodiscard]] int sync_error(int server) const { return servers_[server].sync_error; }

  // What an open fails on.
  static constexpr int some_name = -1;
  static constexpr int the_folder = -2;
  struct Failure {
    int server;
    int file;
    int error;
    bool of_sync;
  };
  [[nodiscard]] const std::vector<Failure>& failures() const { return failures_; }

 private:
  int open(const char* path, int flags) override;
  int openat2(int folder, const char* path, open_how how) override;
  int close(int file) override;
  int fcntl(int file, int command, int argument) override;
  int fstat(int file, struct stat* status) override;
  int fstatfs(int file, struct statfs* system) override;
  ssize_t pread(int file, void* data, size_t size, off_t at) override;
  ssize_t pread_nowait(int file, iovec part, off_t at) override;
  ssize_t pwrite(int file, const void* data, size_t size, off_t at) override;
  int fallocate(int file, int mode, off_t at, off_t size) override;
  int fdatasync(int file) override;

  struct Sector {
    Content cached = 0;
    Content durable = 0;
    std::uint64_t changed = 0;  // On `changes_`.
    std::uint64_t cleaned = 0;  // The latest change that a sync has written, or dropped.
  };
  struct File {
    std::uint64_t size = 0;
    std::map<std::uint64_t, Sector> sectors;
  };
  struct Server {
    File files[file_count];
    bool in_memory = false;
    int sync_error = 0;
  };
  struct Opening {
    int server = 0;
    Entry entry;
    bool writable = false;
    bool duplicate = false;
  };
  class Call;

  int add(Opening opening);
  ssize_t copy_out(const Opening& opening, std::span<std::byte> bytes, std::uint64_t offset);
  File& file_of(const Opening& opening) { return servers_[opening.server].files[opening.entry.file]; }
  [[nodiscard]] Sector sector_at(int server, int file, std::uint64_t sector) const;

  Stage& stage_;
  Referee& referee_;
  // Under the referee's lock.
  Disk behaviour_;
  Server servers_[max_servers];
  std::map<int, Opening> openings_;
  int next_descriptor_ = 1 << 27;  // Far from any real one, and never used twice.
  std::uint64_t changes_ = 0;
  std::vector<Failure> failures_;
};

}  // namespace verbstorm::scenario::rnbd
