#pragma once

#include "rtrs/transport/endpoint.hpp"
#include "rtrs/wire/handshake.hpp"

namespace rtrs::client {

class Path;

// One connection of a path. The path's thread starts it, waits for it and tears it down; the CM thread takes
// it through its steps in between, and may still be at one when the wait has timed out.
class Connection final : public transport::Endpoint {
 public:
  // `service` is the path's first connection, or null for that one itself.
  Connection(Path& path, const wire::ConnectionRequest& request, transport::Load load, bool polled,
             const Connection* service);
  ~Connection() override;

  Result<> resolve();
  // Needs routed(). On siw this can block for minutes, so it is kept off the thread that all paths share.
  Result<> connect();
  void handle(const transport::CmEvent& event);

  // The teardown, in this order.
  void hang_up();
  void release_queues();

  [[nodiscard]] Path& path() const { return path_; }
  [[nodiscard]] bool routed() const { return routed_.load(); }
  // True from ESTABLISHED on.
  [[nodiscard]] bool established() const { return established_.load(); }
  // True once the CM has reported the connection's end.
  [[nodiscard]] bool ended() const { return ended_.load(); }
  [[nodiscard]] bool device_removed() const { return device_removed_.load(); }

  // These need established().
  [[nodiscard]] const wire::ConnectionResponse& response() const { return response_; }
  [[nodiscard]] const transport::Device& device() const { return *device_; }
  [[nodiscard]] ibv_comp_channel* channel() const { return channel_.get(); }

 private:
  enum class Step : std::uint8_t { address, route, routed, connect, up, torn_down };

  Result<> advance(const transport::CmEvent& event);
  Result<> build();
  Result<> take_route();
  Result<> take_accept(wire::Bytes message);

  void received(const transport::Message& message) override;
  void received_info(std::size_t length) override;
  void heard() override;
  void failed(Error error) override;

  Path& path_;
  const Connection* const service_;
  const transport::Load load_;
  const bool polled_;
  wire::ConnectionRequest request_;
  wire::ConnectionResponse response_;

  rt::Mutex mutex_;  // Keeps the steps and the teardown apart.
  Step step_ = Step::address;
  transport::DeviceReference device_;
  transport::Handle<ibv_comp_channel> channel_;  // The service connection's serves the whole path.
  rt::Atomic<bool> routed_;
  rt::Atomic<bool> established_;
  rt::Atomic<bool> ended_;
  rt::Atomic<bool> device_removed_;
};

}  // namespace rtrs::client
