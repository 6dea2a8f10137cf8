#pragma once

#include <array>
#include <memory>
#include <optional>
#include <rtrs/rnbd.hpp>
#include <string>

#include "rtrs/rnbd/wire.hpp"
#include "rtrs/runtime/sync.hpp"

namespace rtrs::rnbd {

// The client's session and its one device. A thread of its own opens the device, reopens it whenever the
// server may have forgotten it, and closes it.
class DeviceLink {
 public:
  struct Opened {
    std::uint32_t id = 0;
    DeviceInfo info;
  };

  DeviceLink(std::string path, Access access) : request_{access, std::move(path)} {}
  ~DeviceLink() { static_cast<void>(close()); }
  DeviceLink(const DeviceLink&) = delete;
  DeviceLink& operator=(const DeviceLink&) = delete;

  Result<> open(ClientOptions options);
  Result<> close();
  Result<> wait_until_open(Duration limit);

  [[nodiscard]] rtrs::Client& session() const { return *session_; }
  [[nodiscard]] Access access() const { return request_.access; }
  [[nodiscard]] std::optional<Opened> opened() const;
  [[nodiscard]] DeviceInfo last_info() const;
  // The server did not know the id that it gave at this open. One path can reach a new server before another
  // has noticed the old one's end, and then there is no link event.
  void forgotten(std::uint64_t opens);

 private:
  void on_link(LinkEvent event);
  void keep_open();
  Result<Opened> open_device();
  Result<> call(std::span<const std::byte> header, std::span<std::byte> reply, const char* what);

  const wire::Open request_;
  Duration patience_{};

  mutable rt::Mutex mutex_;
  rt::Condition changed_;
  Opened opened_;
  bool is_open_ = false;
  bool link_up_ = true;
  std::uint64_t link_losses_ = 0;
  bool closing_ = false;
  bool finished_ = false;
  Error last_error_;
  std::optional<int> call_result_;

  rt::Mutex close_mutex_;
  std::unique_ptr<rtrs::Client> session_;
  // Kept, so that callers who hold their permits through an outage cannot block the reopen.
  Permit reserved_;
  rt::Thread keeper_;
};

}  // namespace rtrs::rnbd
