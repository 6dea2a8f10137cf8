#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "rtrs/rnbd/changes.hpp"
#include "rtrs/rnbd/files.hpp"
#include "rtrs/rnbd/wire.hpp"
#include "rtrs/runtime/sync.hpp"

namespace rtrs::rnbd {

// What every open of one file shares, under whichever name.
struct Inode {
  rt::Atomic<int> writers{0};
  Changes changes;
  rt::Atomic<std::uint64_t> syncs_begun{0};
  // The errno of a failed fdatasync. Linux reports it once and then marks the lost pages clean, so the next
  // call would succeed over them.
  rt::Atomic<int> lost{0};
  // Held across fdatasync: of two concurrent calls, only one would be told of a failure.
  rt::Mutex sync_mutex;
  std::uint64_t syncs_ended = 0;
  // Once data is lost, keeps the inode's number from passing to another file.
  File pin;
};

// One open of a regular file, as a block device. Any thread may call it, and errors are positive errnos.
class ExportedFile {
 public:
  struct Parts {
    File descriptor;
    std::shared_ptr<Inode> inode;
    Access access;
    std::uint64_t size;
    bool in_memory;
    std::function<void(int error)> on_data_lost;
    std::function<void(const char* call, int error)> on_disk_error;
  };
  explicit ExportedFile(Parts parts);
  // Calls settle(), so it may wait for the disk.
  ~ExportedFile();
  ExportedFile(const ExportedFile&) = delete;
  ExportedFile& operator=(const ExportedFile&) = delete;

  // Whole sectors. A file that ends inside one reads as zeros from there, and grows if that sector is
  // written.
  [[nodiscard]] std::uint64_t capacity() const;
  [[nodiscard]] Access access() const { return parts_.access; }
  // No operation on such a file waits for a disk.
  [[nodiscard]] bool in_memory() const { return parts_.in_memory; }
  // Through any open of the file.
  [[nodiscard]] Changes& changes() const { return parts_.inode->changes; }

  int read(std::uint64_t offset, std::span<std::byte> data);
  // False if the read would have to wait for the disk, or would fail.
  bool read_cached(std::uint64_t offset, std::span<std::byte> data);
  int write(std::uint64_t offset, std::span<const std::byte> data);
  int discard(std::uint64_t offset, std::uint64_t length);
  int write_zeroes(std::uint64_t offset, std::uint64_t length);

  // flush() makes durable all that was written before its ticket was taken. Flushes that wait together thus
  // share one fdatasync. After one has failed, all do.
  enum class Ticket : std::uint64_t {};
  Ticket ticket();
  int flush(Ticket ticket);
  // Flushes if anything was changed through this open since its last flush. Linux may forget a write-back
  // error once nobody has the file open.
  int settle();

  // Lets others open the file for writing.
  void give_up_claim();

 private:
  [[nodiscard]] int check_range(std::uint64_t offset, std::uint64_t length) const;
  [[nodiscard]] int check_change(std::uint64_t offset, std::uint64_t length) const;
  int allocate(int mode, std::uint64_t offset, std::uint64_t length);
  void mark_changed();
  int disk_error(const char* call, int error);

  Parts parts_;
  rt::Atomic<bool> claimed_;
  rt::Atomic<bool> can_read_cached_{true};
  rt::Atomic<int> last_disk_error_{0};
  // The ticket that covers the latest change, or 0.
  rt::Atomic<std::uint64_t> last_change_{0};
};

}  // namespace rtrs::rnbd
