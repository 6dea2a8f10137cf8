#pragma once

#include <memory>
#include <vector>

#include "rtrs/client/connection.hpp"
#include "rtrs/client/request.hpp"
#include "rtrs/transport/poller.hpp"

namespace rtrs::client {

// What one attempt to connect a path builds: connections, registrations and the server's keys. The path's
// thread builds it and takes it apart; other threads use it only while the path is connected.
class Link {
 public:
  explicit Link(Path& path);
  ~Link();

  Result<> establish(wire::ConnectionRequest request);
  // Before the path becomes CONNECTED.
  void set_epoch(std::uint16_t epoch) { epoch_ = epoch; }
  [[nodiscard]] const wire::ConnectionResponse& server() const { return server_; }

  // The teardown, in this order, whatever establish() reached.
  void hang_up();
  void drain();
  void release_resources();
  [[nodiscard]] bool all_ended() const;
  [[nodiscard]] bool device_removed() const;

  [[nodiscard]] Connection& service() const { return *connections_.front(); }
  [[nodiscard]] Connection& connection(Lane lane, std::uint32_t permit) const;

  // These need the request's lock.
  [[nodiscard]] bool can_carry(const Request& request) const;
  Result<> transmit(Request& request);
  // Takes in what a response says about keys.
  Result<> settle(const Request& request, const transport::Message& response);

 private:
  struct Window {
    transport::Handle<ibv_mw> handle;
    std::uint32_t rkey = 0;
    bool bound = false;
  };
  struct Entries {
    std::array<ibv_sge, transport::max_entries> items;
    std::size_t count = 0;
  };

  Result<> add_connection(const wire::ConnectionRequest& request);
  Result<> register_memory();
  Result<> exchange_info();

  bool gather_in_place(const Request& request, Entries& entries);
  Result<wire::Descriptor> expose(Request& request, transport::Chain& chain);

  Path& path_;
  std::vector<std::unique_ptr<Connection>> connections_;
  wire::ConnectionResponse server_;
  bool invalidate_ = false;
  std::uint16_t epoch_ = 0;
  transport::DeviceReference device_;
  transport::Handle<ibv_mr> staging_;
  transport::MessageBuffer messages_;
  std::vector<wire::Descriptor> chunks_;
  std::vector<Window> windows_;
  transport::Poller poller_;
};

}  // namespace rtrs::client
