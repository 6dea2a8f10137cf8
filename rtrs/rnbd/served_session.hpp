#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <rtrs/server.hpp>

#include "rtrs/rnbd/export_folder.hpp"
#include "rtrs/rnbd/failed_closes.hpp"
#include "rtrs/rnbd/work_queue.hpp"

namespace rtrs::rnbd {

// A peer's text, fit for a log.
std::string printable(std::string_view text);

// The server's side of one session: its devices, and the threads that wait for the disk on its behalf. No
// thread is shared, so a session that is stuck behind a slow file delays no other.
class ServedSession {
 public:
  using Log = std::function<void(const std::string&)>;
  static constexpr std::size_t max_devices = 64;

  ServedSession(const ServerSession& session, std::size_t max_io_size, ExportFolder& folder,
                FailedCloses& failed_closes, Log log);

  // Runs on the path's thread, and so never waits for a disk.
  void serve(Request request);
  // Once every request has been answered. Dropping the files may wait for the disk.
  std::vector<std::shared_ptr<ExportedFile>> give_up_files();

 private:
  struct Device {
    std::string path;
    std::shared_ptr<ExportedFile> file;
  };
  struct Job {
    Request request;
    wire::Request message;
    std::shared_ptr<ExportedFile> file;
    ExportedFile::Ticket ticket{};
    std::uint64_t change = 0;  // Among the file's changes, until it has reached the operating system.

    void end_change();
    void finish(int error);
  };

  static void defer(WorkQueue<Job>& queue, Job& job);
  void start_io(Job& job);
  void transfer(Job& job);
  void start_sync(Job& job);
  void run_in_turn(Job& job);

  int open(const wire::Open& message, Request& request);
  tl::expected<std::uint32_t, int> find_or_add(const wire::Open& message);
  int close(const wire::Close& message);
  std::shared_ptr<ExportedFile> find(std::uint32_t id);
  void attach_file(Job& job, const wire::Io& io);

  std::string name_;
  std::size_t max_io_size_;
  ExportFolder& folder_;
  FailedCloses& failed_closes_;
  Log log_;

  rt::Mutex mutex_;
  std::map<std::uint32_t, Device> devices_;
  std::uint32_t next_id_;

  WorkQueue<Job> in_turn_;  // Opens, closes and syncs. Reads and writes go on while one of them waits.
  WorkQueue<Job> transfers_;
};

}  // namespace rtrs::rnbd
