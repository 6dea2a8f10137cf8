#include "sim/targets/rtrs/kernel_driver.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <rtrs/rnbd.hpp>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/targets/rtrs/kernel_rnbd/mapping.hpp"
#include "sim/targets/rtrs/kernel_sides.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"
#include "sim/targets/rtrs/rnbd/session.hpp"

namespace verbstorm::scenario {
namespace {

class RnbdChannel final : public Channel {
 public:
  explicit RnbdChannel(rtrs::rnbd::Client& client) : client_(client) {}

  int submit(const Transfer& transfer, bool may_wait, std::function<void(int)> done) override {
    const auto permit = may_wait ? client_.session().get_permit() : client_.session().try_permit();
    if (!permit) return permit.error().code;
    const auto sent = transfer.write
                          ? client_.write(*permit, transfer.offset, {transfer.data}, std::move(done))
                          : client_.read(*permit, transfer.offset, {transfer.data}, std::move(done));
    return sent ? 0 : sent.error().code;
  }

 private:
  rtrs::rnbd::Client& client_;
};

class RnbdClient final : public rnbd::Session {
 public:
  using Session::Session;

  std::unique_ptr<Channel> channel(const Io&, std::span<std::byte>) override {
    return std::make_unique<RnbdChannel>(client());
  }
};

// A sparse file in the guest's memory.
class DiskFile {
 public:
  static constexpr const char* name = "disk";

  DiskFile() {
    write_file(folder_ / name, "");
    std::filesystem::resize_file(folder_ / name, disk_size);
  }
  DiskFile(const DiskFile&) = delete;
  DiskFile& operator=(const DiskFile&) = delete;
  ~DiskFile() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::string folder() const { return folder_; }

 private:
  std::filesystem::path folder_ = fmt::format("/dev/shm/verbstorm-disk-{}", ::getpid());
};

class KernelDriver final : public Driver {
 public:
  KernelDriver(const Scenario& scenario, Stage& stage)
      : settings_(scenario.client),
        referee_(*stage.referee),
        addresses_(path_addresses(settings_.paths, stage.network)) {
    kernel_rnbd::Mapping::unmap_all();
    kernel_rnbd::Server::stop_any();
    if (scenario.server.implementation == Implementation::kernel) {
      ram_disk_.emplace(disk_size);
    } else {
      file_.emplace();
    }
  }

  tl::expected<std::shared_ptr<ClientDriver>, int> open(const Open& open) override {
    const KernelSession session{fmt::format("{}-{}", open.name, ::getpid()),
                                file_ ? DiskFile::name : kernel_rnbd::RamDisk::name, open.paths};
    if (settings_.implementation == Implementation::kernel) {
      return open_kernel_client(session, settings_, addresses_);
    }
    rtrs::ClientOptions options = client_options(settings_, open, addresses_, referee_);
    options.name = session.name;
    options.port = kernel_port;
    auto client =
        rtrs::rnbd::Client::open(std::move(options), session.device, rtrs::rnbd::Access::read_write);
    if (!client) return tl::unexpected(client.error().code);
    return std::make_shared<RnbdClient>(std::move(*client), addresses_, settings_, referee_, reopen_limit);
  }

  tl::expected<std::shared_ptr<ServerDriver>, int> start_server(int number,
                                                                const ServerSettings& settings) override {
    if (!file_) return start_kernel_server(settings, addresses_);
    rtrs::ServerOptions options = server_options(number, settings, addresses_);
    options.port = kernel_port;
    auto opened = rtrs::rnbd::Server::open(std::move(options),
                                           {.folder = file_->folder(), .read_only = settings.read_only});
    if (!opened) return tl::unexpected(opened.error().code);
    const std::shared_ptr<rtrs::rnbd::Server> server = std::move(*opened);
    return drive(std::shared_ptr<rtrs::Server>(server, &server->transport()), addresses_, settings);
  }

  // The step is refused when the file is read, so this is only ever asked to restore the default.
  void set_application(const Application& application) override {
    if (application != Application{}) throw BadInput("RNBD's server cannot be told to misbehave");
  }

 private:
  const ClientSettings& settings_;
  Referee& referee_;
  Addresses addresses_;
  std::optional<kernel_rnbd::RamDisk> ram_disk_;
  std::optional<DiskFile> file_;
};

}  // namespace

std::unique_ptr<Driver> make_kernel_driver(const Scenario& scenario, Stage& stage) {
  return std::make_unique<KernelDriver>(scenario, stage);
}

}  // namespace verbstorm::scenario
