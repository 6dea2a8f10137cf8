#pragma once

#include "rtrs/server/registry.hpp"

namespace rtrs::server {

// The listening ids, and the CM events of the whole server.
class Listener {
 public:
  explicit Listener(ServerOptions options) : options_(std::move(options)), registry_(options_, cm_) {}

  Result<> open();
  void close();
  Registry& registry() { return registry_; }

 private:
  struct Port {
    Address address;
    transport::Handle<rdma_cm_id> id;  // Null while its device is away.
    bool lost = false;
  };

  Result<> listen(Port& port);
  Result<> add_port(const Address& address);
  void handle(const transport::CmEvent& event);
  void take_request(const transport::CmEvent& event);
  rt::Time do_chores();

  const ServerOptions options_;
  transport::CmThread cm_;
  Registry registry_;
  std::vector<Port> ports_;  // The CM thread's, while it runs.
  rt::Time relisten_at_ = rt::never;
  rt::Mutex closing_;
};

}  // namespace rtrs::server
