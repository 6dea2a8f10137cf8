#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>
#include <span>

#include "rtrs/runtime/runtime.hpp"
#include "rtrs/transport/failure.hpp"

// Owners for rdma-core's objects and the runtime's memory.
namespace rtrs::transport {

// Owners destroy children first, so a destroy fails only once the device is gone, and its objects with it.
struct Destroy {
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_mw* window) const { ibv_dealloc_mw(window); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(rdma_cm_id* id) const { rdma_destroy_id(id); }
  void operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }
  void operator()(std::byte* memory) const { rt::runtime().release(memory); }
};

template <typename Object>
using Handle = std::unique_ptr<Object, Destroy>;

template <typename Object>
Result<> adopt(Handle<Object>& handle, Object* created, const char* what) {
  if (created == nullptr) return errno_failure(what);
  handle.reset(created);
  return {};
}

inline constexpr std::size_t page_size = 4096;

inline Result<> allocate(Handle<std::byte>& memory, std::size_t size, std::size_t alignment = page_size) {
  memory.reset(static_cast<std::byte*>(rt::runtime().allocate(size, alignment)));
  if (!memory) return failure(ENOMEM, "allocating a buffer");
  return {};
}

inline Result<> register_region(Handle<ibv_mr>& region, ibv_pd* pd, std::span<std::byte> bytes,
                                unsigned access) {
  ibv_mr* const created = ibv_reg_mr(pd, bytes.data(), bytes.size(), access);
  return adopt(region, created, errno == ENOMEM ? "ibv_reg_mr (is \"ulimit -l\" too low?)" : "ibv_reg_mr");
}

inline ibv_sge entry(std::span<const std::byte> bytes, std::uint32_t lkey) {
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()), lkey};
}

// Memory for messages, which the peer cannot address.
class MessageBuffer {
 public:
  Result<> create(ibv_pd* pd, std::size_t size) {
    RTRS_TRY(allocate(memory_, size, alignof(std::max_align_t)));
    size_ = size;
    return register_region(region_, pd, bytes(), IBV_ACCESS_LOCAL_WRITE);
  }
  void reset() {
    region_.reset();
    memory_.reset();
  }

  [[nodiscard]] std::span<std::byte> bytes() const { return {memory_.get(), size_}; }
  [[nodiscard]] std::uint32_t lkey() const { return region_->lkey; }

 private:
  Handle<std::byte> memory_;
  Handle<ibv_mr> region_;
  std::size_t size_ = 0;
};

}  // namespace rtrs::transport
