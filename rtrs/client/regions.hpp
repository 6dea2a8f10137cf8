#pragma once

#include <map>

#include "rtrs/client/request.hpp"
#include "rtrs/transport/handles.hpp"

namespace rtrs::client {

// The caller's Memory on one path. A path that comes up registers each when a request first names it.
class Regions {
 public:
  void attach(ibv_pd* pd, unsigned access);
  void detach();

  // Null while the path is down.
  Result<ibv_mr*> find(const Registration& memory);
  void forget(std::uint32_t id);

 private:
  rt::Mutex mutex_;
  ibv_pd* pd_ = nullptr;
  unsigned access_ = 0;
  std::map<std::uint32_t, transport::Handle<ibv_mr>> regions_;
};

}  // namespace rtrs::client
