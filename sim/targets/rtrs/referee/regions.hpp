#pragma once

#include <algorithm>
#include <vector>

#include "sim/core/call.hpp"
#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

// Memory that a caller has taken back is no longer registered, since the server could still write to it.
class RegionCheck {
 public:
  explicit RegionCheck(const Report& report) : report_(report) {}

  // Only what has been lent is followed.
  void lent(const void* memory) { lent_.push_back(memory); }

  void checked(const Call& call) {
    if (lent_.empty()) return;
    if (call.op == Op::ibv_dereg_mr && call.returned == nullptr)
      std::erase_if(regions_, [&](const Region& each) {
        return each.handle == std::get<0>(call.args<Op::ibv_dereg_mr>());
      });
    if (call.returned == nullptr || call.error != 0) return;
    if (call.op == Op::ibv_reg_mr) add(call.result<Op::ibv_reg_mr>());
    if (call.op == Op::ibv_reg_mr_iova2) add(call.result<Op::ibv_reg_mr_iova2>());
  }

  void taken_back(const void* memory) {
    std::erase(lent_, memory);
    if (std::erase_if(regions_, [&](const Region& each) { return each.address == memory; }) > 0)
      report_("leak", "memory is still registered after its Memory was dropped");
  }

 private:
  struct Region {
    const ibv_mr* handle;
    const void* address;
  };
  void add(const ibv_mr* region) {
    if (std::ranges::count(lent_, region->addr) > 0) regions_.push_back({region, region->addr});
  }

  const Report& report_;
  std::vector<const void*> lent_;
  std::vector<Region> regions_;
};

}  // namespace verbstorm::scenario
