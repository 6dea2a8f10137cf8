#include "rtrs/client/regions.hpp"

namespace rtrs::client {

void Regions::attach(ibv_pd* pd, unsigned access) {
  const rt::Lock lock(mutex_);
  pd_ = pd;
  access_ = access;
}

void Regions::detach() {
  const rt::Lock lock(mutex_);
  pd_ = nullptr;
  regions_.clear();
}

Result<ibv_mr*> Regions::find(const Registration& memory) {
  const rt::Lock lock(mutex_);
  if (pd_ == nullptr) return nullptr;
  transport::Handle<ibv_mr>& region = regions_[memory.id];
  if (!region) RTRS_TRY(transport::register_region(region, pd_, memory.bytes, access_));
  return region.get();
}

void Regions::forget(std::uint32_t id) {
  const rt::Lock lock(mutex_);
  regions_.erase(id);
}

}  // namespace rtrs::client
