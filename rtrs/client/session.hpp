#pragma once

#include <memory>
#include <vector>

#include "rtrs/client/path.hpp"
#include "rtrs/client/permits.hpp"

namespace rtrs::client {

inline constexpr std::size_t max_segments = 128;

// What a Client's paths share: the permits and their requests, and the choice between the paths.
class Session {
 public:
  explicit Session(ClientOptions options);

  Result<> open();
  void close();

  Result<PathId> add_path(const PathAddress& address);
  Result<> remove_path(PathId id);
  Result<std::shared_ptr<Path>> find_path(PathId id);
  std::vector<std::shared_ptr<Path>> paths();

  Result<std::uint32_t> get_permit(Lane lane, bool wait);
  void put_permit(std::uint32_t id);
  template <typename Byte>
  Result<> submit(std::uint32_t id, wire::Bytes header, std::span<const BasicSegment<Byte>> data,
                  Completion&& done);
  Result<std::size_t> poll(unsigned index);

  Result<std::uint32_t> register_memory(std::span<std::byte> bytes);
  void forget_memory(std::uint32_t id);

  [[nodiscard]] SessionLimits limits() const;
  [[nodiscard]] Policy policy() const { return policy_.load(); }
  void set_policy(Policy policy) { policy_.store(policy); }
  [[nodiscard]] int max_reconnect_attempts() const { return max_reconnect_attempts_.load(); }
  void set_max_reconnect_attempts(int attempts) { max_reconnect_attempts_.store(attempts); }

  // The rest is for the paths.
  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] const wire::Uuid& uuid() const { return uuid_; }
  transport::CmThread& cm() { return cm_; }
  transport::DevicePool& devices() { return devices_; }
  [[nodiscard]] std::size_t queue_depth() const { return queue_depth_; }
  [[nodiscard]] std::span<std::byte> staging() const { return {staging_.get(), staging_size_}; }
  Request& request(std::uint32_t id) { return requests_[id]; }

  // The first response, during open(), fixes the queue depth and the largest sizes.
  [[nodiscard]] bool fits(const wire::ConnectionResponse& response) const;
  Result<> adopt(const wire::ConnectionResponse& response);
  // `connect` is given the path's epoch, and makes the path CONNECTED if it still can. Only a path that has
  // got so far lowers the session's sizes.
  bool arrive(const wire::ConnectionResponse& response, const std::function<bool(std::uint16_t)>& connect);
  void path_up();
  void path_down();

  // Gives up the request's lock, and runs its callback.
  void complete(Request& request, rt::Lock lock, int error);
  void wait_out_pollers();
  // Waits out the submitters, and takes back what is in flight on a path that is no longer connected.
  std::vector<Request*> reclaim(Path& path);
  void fail_over(std::span<Request* const> requests);

 private:
  using PathList = std::vector<Path*>;

  void unlink(const Path& path);
  void publish();  // Needs the lock.
  void lower_limits(const wire::ConnectionResponse& response);
  Path* choose_path_or_give_up(const Request& request);
  Path* choose_path(const Request& request);
  Path* scan_paths(const Request& request);

  const ClientOptions options_;
  const wire::Uuid uuid_;
  transport::CmThread cm_;
  transport::DevicePool devices_;
  rt::Atomic<Policy> policy_;
  rt::Atomic<int> max_reconnect_attempts_;
  rt::Atomic<std::uint32_t> last_memory_;

  std::size_t queue_depth_ = 0;
  transport::Handle<std::byte> staging_;
  std::size_t staging_size_ = 0;
  std::vector<Request> requests_;
  Permits permits_;
  std::vector<rt::Mutex> polled_lanes_;
  rt::Atomic<std::size_t> max_io_size_;
  rt::Atomic<std::size_t> max_header_size_;

  // Read under a request's or a polled lane's lock, and replaced whole.
  rt::Atomic<const PathList*> listed_;
  rt::Atomic<std::size_t> turn_;
  rt::Atomic<std::uint64_t> arrivals_;

  rt::Mutex mutex_;
  std::vector<std::shared_ptr<Path>> paths_;
  std::vector<std::unique_ptr<const PathList>> lists_;  // The one in use last; readers may be in the others.
  PathId next_path_ = 0;
  bool closed_ = false;

  // A path that comes up after requests were given up has a later epoch than every path that carried them.
  rt::Mutex epoch_mutex_;  // Held while a path becomes CONNECTED, and while a request is given up.
  std::uint16_t epoch_ = 0;
  bool gave_up_ = false;

  rt::Mutex closing_;
  rt::Mutex link_mutex_;  // Keeps link events in order.
  std::size_t live_paths_ = 0;
  bool opened_ = false;
};

}  // namespace rtrs::client
