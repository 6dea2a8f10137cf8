#include "sim/targets/rtrs/kernel_sides.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "rtrs/rnbd/work_queue.hpp"
#include "sim/host/system.hpp"
#include "sim/host/wait.hpp"
#include "sim/targets/rtrs/kernel_rnbd/mapping.hpp"
#include "sim/targets/rtrs/kernel_rnbd/sysfs.hpp"

namespace verbstorm::scenario {
namespace {

namespace fs = std::filesystem;
using kernel_rnbd::read_numbers;
using kernel_rnbd::write_attribute;

// By path number, the folders of those that the session has.
std::map<int, fs::path> path_folders(const fs::path& session, const Addresses& addresses) {
  std::map<int, fs::path> folders;
  for (int number = 0; const rtrs::PathAddress& address : addresses) {
    const std::string numeric = address.destination.to_string().substr(std::strlen("ip:"));
    if (const auto folder = kernel_rnbd::find_path(session, numeric)) folders[number] = *folder;
    ++number;
  }
  return folders;
}

// Direct IO on the block device, with a thread for each request in flight.
class BlockChannel final : public Channel {
 public:
  BlockChannel(host::Descriptor device, std::size_t depth)
      : device_(std::move(device)), jobs_("block io", depth, std::min(depth, most_threads), [this](Job& job) {
          job.done(run(job.transfer));
        }) {}

  int submit(const Transfer& transfer, bool, std::function<void(int)> done) override {
    if (!device_) return ENOTCONN;
    Job job{transfer, std::move(done)};
    return jobs_.push(job) ? 0 : ENOMEM;
  }

 private:
  static constexpr std::size_t most_threads = 64;
  struct Job {
    Transfer transfer;
    std::function<void(int)> done;
  };
  struct alignas(4096) Page {
    std::byte bytes[4096];
  };

  [[nodiscard]] int run(const Transfer& transfer) const {
    const std::size_t size = transfer.data.size();
    std::vector<Page> aligned(size / sizeof(Page) + 1);
    std::memcpy(aligned.data(), transfer.data.data(), size);
    const auto offset = static_cast<off_t>(transfer.offset);
    const ssize_t moved = transfer.write ? ::pwrite(device_.get(), aligned.data(), size, offset)
                                         : ::pread(device_.get(), aligned.data(), size, offset);
    if (moved != static_cast<ssize_t>(size)) return moved < 0 ? errno : EIO;
    if (!transfer.write) std::memcpy(transfer.data.data(), aligned.data(), size);
    return 0;
  }

  host::Descriptor device_;
  rtrs::rnbd::WorkQueue<Job> jobs_;
};

class KernelClient final : public ClientDriver {
 public:
  KernelClient(std::unique_ptr<kernel_rnbd::Mapping> mapping, const Addresses& addresses)
      : session_(mapping->session_folder()), mapping_(std::move(mapping)), addresses_(addresses) {}

  void close() override {
    std::unique_lock lock(mutex_);
    const auto closing = std::move(mapping_);
    lock.unlock();
  }

  void set_policy(Policy policy) override {
    write_attribute(session_ / "mpath_policy", std::to_string(static_cast<int>(policy)));
  }

  int control(PathControl::Verb verb, int path) override {
    using enum PathControl::Verb;
    const auto folders = path_folders(session_, addresses_);
    if (verb != add_path && !folders.contains(path)) return ENOENT;
    if (verb == disconnect) return write_attribute(folders.at(path) / "disconnect", "1");
    if (verb == remove_path) return write_attribute(folders.at(path) / "remove_path", "1");
    const int error =
        verb == add_path
            ? write_attribute(session_ / "add_path", addresses_[static_cast<std::size_t>(path)].to_string())
            : kernel_rnbd::reconnect_path(folders.at(path));
    if (error == 0) host::wait_until(reopen_limit, [this] { return device_is_open(); });
    return error;
  }

  std::vector<PathView> paths() override {
    std::vector<PathView> views;
    const bool usable = device_is_open();
    for (const auto& [number, folder] : path_folders(session_, addresses_)) {
      const auto traffic = read_numbers(folder / "stats/rdma", 6);
      const auto reconnects = read_numbers(folder / "stats/reconnects", 2);
      const bool connected = host::read_setting(folder / "state") == "connected";
      // Sysfs does not tell a closed path from one that waits to reconnect.
      views.push_back({number, connected && usable, !connected, traffic[0], traffic[2], traffic[4],
                       traffic[5], reconnects[0], reconnects[1]});
    }
    return views;
  }

  std::unique_ptr<Channel> channel(const Io& io, std::span<std::byte>) override {
    const std::lock_guard lock(mutex_);
    host::Descriptor device(mapping_ ? ::open(mapping_->device().c_str(), O_RDWR | O_DIRECT | O_CLOEXEC)
                                     : -1);
    return std::make_unique<BlockChannel>(std::move(device), std::max(io.depth, 1));
  }

 private:
  bool device_is_open() {
    const std::lock_guard lock(mutex_);
    return mapping_ && mapping_->is_open();
  }

  const fs::path session_;
  std::mutex mutex_;
  std::unique_ptr<kernel_rnbd::Mapping> mapping_;
  const Addresses& addresses_;
};

class KernelServer final : public ServerDriver {
 public:
  KernelServer(const kernel_rnbd::Server::Options& options, const Addresses& addresses)
      : server_(std::in_place, options), addresses_(addresses) {}

  void close() override {
    const std::lock_guard lock(mutex_);
    server_.reset();
  }

  int disconnect(int path) override {
    int error = ENOENT;
    for (const fs::path& session : kernel_rnbd::Server::sessions()) {
      const auto folders = path_folders(session, addresses_);
      if (folders.contains(path)) error = write_attribute(folders.at(path) / "disconnect", "1");
    }
    return error;
  }

  std::vector<PathView> paths() override {
    std::vector<PathView> views;
    for (const fs::path& session : kernel_rnbd::Server::sessions()) {
      for (const auto& [number, folder] : path_folders(session, addresses_)) {
        const auto traffic = read_numbers(folder / "stats/rdma", 4);
        views.push_back({.number = number, .connected = true, .reads = traffic[0], .writes = traffic[2]});
      }
    }
    return views;
  }

 private:
  std::mutex mutex_;
  std::optional<kernel_rnbd::Server> server_;
  const Addresses& addresses_;
};

}  // namespace

tl::expected<std::shared_ptr<ClientDriver>, int> open_kernel_client(const KernelSession& session,
                                                                    const ClientSettings& settings,
                                                                    const Addresses& addresses) {
  kernel_rnbd::Mapping::Options options{
      .session = session.name, .port = kernel_port, .device = session.device};
  for (const rtrs::PathAddress& address :
       std::span(addresses).first(static_cast<std::size_t>(session.paths))) {
    options.paths.push_back(address.to_string());
  }
  auto mapping = kernel_rnbd::Mapping::map(options);
  if (!mapping) return tl::unexpected(mapping.error());
  write_attribute((*mapping)->session_folder() / "max_reconnect_attempts",
                  std::to_string(settings.max_reconnect_attempts));
  auto client = std::make_shared<KernelClient>(std::move(*mapping), addresses);
  client->set_policy(settings.policy);
  return client;
}

std::shared_ptr<ServerDriver> start_kernel_server(const ServerSettings& settings,
                                                  const Addresses& addresses) {
  const kernel_rnbd::Server::Options options{kernel_port, settings.queue_depth, settings.chunk_size,
                                             settings.always_invalidate};
  return std::make_shared<KernelServer>(options, addresses);
}

}  // namespace verbstorm::scenario
