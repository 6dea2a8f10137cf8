#include "rtrs/transport/device.hpp"

#include <algorithm>

namespace rtrs::transport {
namespace {

Result<> describe(Device& device) {
  ibv_device_attr attributes{};
  RTRS_TRY(check_verb(ibv_query_device(device.context, &attributes), "ibv_query_device"));
  constexpr unsigned type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  device.max_queue = static_cast<unsigned>(attributes.max_qp_wr);
  device.max_completions = static_cast<unsigned>(attributes.max_cqe);
  device.max_entries = static_cast<unsigned>(attributes.max_sge);
  device.has_windows = attributes.max_mw > 0 && (attributes.device_cap_flags & type_2) != 0;
  return {};
}

}  // namespace

Result<Device*> DevicePool::acquire(ibv_context* context) {
  const rt::Lock lock(mutex_);
  auto found = std::ranges::find(devices_, context, &Device::context);
  if (found == devices_.end()) {
    auto device = std::make_unique<Device>();
    device->context = context;
    RTRS_TRY(describe(*device));
    RTRS_TRY(adopt(device->pd, ibv_alloc_pd(context), "ibv_alloc_pd"));
    found = devices_.insert(found, std::move(device));
  }
  ++(*found)->references;
  return found->get();
}

void DevicePool::release(Device& device) {
  const rt::Lock lock(mutex_);
  if (--device.references > 0) return;
  device.pd.reset();
  std::erase_if(devices_, [&](const auto& entry) { return entry.get() == &device; });
}

void forget_removed_devices() {
  if (ibv_context** devices = rdma_get_devices(nullptr)) rdma_free_devices(devices);
}

}  // namespace rtrs::transport
