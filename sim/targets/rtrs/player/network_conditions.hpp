#pragma once

#include "sim/targets/rtrs/player/endpoints.hpp"

namespace verbstorm::scenario {

// What steps have done to the network, so that it can be undone, and so that the referee knows of it.
class NetworkConditions {
 public:
  NetworkConditions(const Scenario& scenario, Stage& stage, Endpoints& endpoints);

  void change(const NetworkChange& change, int path);
  // Nothing leaves the server's machine or reaches it, whatever the loss on each link is set to.
  void silence_server(bool silent);
  void clear();

 private:
  // Each path has its own route. The rest belongs to its link, and is kept with the link's first path.
  struct End {
    bool link_down = false;
    bool device_gone = false;
    bool route_gone = false;
    int loss = 0;
    bool operator==(const End&) const = default;
  };
  End& end(int path, Side side) { return ends_[{side, path}]; }
  void apply(const NetworkChange& change, PathEnd at);
  void set_loss(PathEnd at, int percent);
  void return_device(PathEnd at);
  bool troubled(int link);

  const NetworkShape shape_;
  Network& network_;
  Referee& referee_;
  Endpoints& endpoints_;
  rtrs::rt::Mutex mutex_;
  PerEnd<End> ends_;
  std::optional<Referee::Cause> causes_[max_paths];  // For each link.
  std::atomic<bool> server_silent_ = false;          // While it is false, ending a silence takes no lock.
};

}  // namespace verbstorm::scenario
