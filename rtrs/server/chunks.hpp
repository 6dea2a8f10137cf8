#pragma once

#include <memory>
#include <vector>

#include <rtrs/server.hpp>

#include "rtrs/transport/handles.hpp"
#include "rtrs/wire/io.hpp"

namespace rtrs::server {

// The keys to the memory that a client writes its requests to.
class Chunks {
 public:
  explicit Chunks(const ServerOptions& options)
      : count_(options.queue_depth), size_(options.chunk_size), revocable_(options.always_invalidate) {}

  Result<> create(ibv_pd* pd, std::byte* memory);
  void reset();

  [[nodiscard]] std::span<std::byte> bytes(std::size_t chunk) const {
    return {memory_ + chunk * size_, size_};
  }
  [[nodiscard]] std::uint32_t lkey() const { return whole_->lkey; }
  [[nodiscard]] std::vector<wire::Descriptor> descriptors() const;

  // With always_invalidate. Registering again is the one way that every device has to change a key, and
  // unlike a window's bind it is not part of a send queue, which rxe runs again when it retransmits.
  Result<> revoke(std::size_t chunk);
  Result<std::uint32_t> grant(std::size_t chunk);

 private:
  std::size_t count_;
  std::size_t size_;
  bool revocable_;
  ibv_pd* pd_ = nullptr;
  std::byte* memory_ = nullptr;
  transport::Handle<ibv_mr> whole_;
  std::vector<transport::Handle<ibv_mr>> keys_;
};

}  // namespace rtrs::server
