#pragma once

#include <rtrs/rnbd.hpp>

#include "sim/targets/rtrs/player/rtrs_driver.hpp"

namespace verbstorm::scenario::rnbd {

// RNBD's client as a session, but for its IO. A path counts as connected once it can carry IO, which is when
// the device has been reopened too.
class Session : public ClientDriver {
 public:
  // `reopen_limit` is how long a path's control waits for that.
  Session(std::shared_ptr<rtrs::rnbd::Client> client, const Addresses& addresses,
          const ClientSettings& settings, Referee& referee, Duration reopen_limit)
      : client_(std::move(client)),
        transport_(drive({client_, &client_->session()}, addresses, settings, referee)),
        reopen_limit_(reopen_limit) {}

  void close() override { static_cast<void>(client_->close()); }
  void set_policy(Policy policy) override { transport_->set_policy(policy); }
  void probe(Probe::Kind kind, const Probing& probing) override { transport_->probe(kind, probing); }

  int control(PathControl::Verb verb, int path) override {
    const int error = transport_->control(verb, path);
    if (error != 0 || (verb != PathControl::Verb::add_path && verb != PathControl::Verb::reconnect))
      return error;
    return code(client_->wait_until_open(reopen_limit_));
  }

  std::vector<PathView> paths() override {
    std::vector<PathView> views = transport_->paths();
    if (client_->wait_until_open({})) return views;
    for (PathView& view : views) {
      view.connected = false;
      view.inflight = 0;  // What reopens the device is the client's own.
    }
    return views;
  }

 protected:
  [[nodiscard]] rtrs::rnbd::Client& client() const { return *client_; }

 private:
  std::shared_ptr<rtrs::rnbd::Client> client_;
  std::shared_ptr<ClientDriver> transport_;
  Duration reopen_limit_;
};

}  // namespace verbstorm::scenario::rnbd
