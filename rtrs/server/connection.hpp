#pragma once

#include "rtrs/transport/endpoint.hpp"
#include "rtrs/wire/handshake.hpp"

namespace rtrs::server {

class Path;

void reject(rdma_cm_id& id, int error);

// One connection of a path. The CM thread builds it, and the path's thread tears it down.
class Connection final : public transport::Endpoint {
 public:
  Connection(Path& path, transport::CmThread& cm, transport::Handle<rdma_cm_id> id);
  ~Connection() override;

  using Endpoint::create_queues;
  using Endpoint::destroy_queues;
  Result<> accept(const wire::ConnectionResponse& response);
  void handle(const transport::CmEvent& event);
  void hang_up();

  [[nodiscard]] bool device_removed() const { return device_removed_.load(); }

 private:
  void received(const transport::Message& message) override;
  void received_info(std::size_t length) override;
  void heard() override;
  void failed(Error error) override;
  void confirm_established();

  Path& path_;
  bool accepted_ = false;
  bool confirmed_ = false;
  rt::Atomic<bool> established_;
  rt::Atomic<bool> device_removed_;
};

}  // namespace rtrs::server
