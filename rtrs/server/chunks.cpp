#include "rtrs/server/chunks.hpp"

namespace rtrs::server {
namespace {

constexpr unsigned writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

wire::Descriptor describe(std::span<std::byte> bytes, const ibv_mr& region) {
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), region.rkey,
          static_cast<std::uint32_t>(bytes.size())};
}

}  // namespace

Result<> Chunks::create(ibv_pd* pd, std::byte* memory) {
  pd_ = pd;
  memory_ = memory;
  const unsigned access = revocable_ ? unsigned{IBV_ACCESS_LOCAL_WRITE} : writable;
  RTRS_TRY(transport::register_region(whole_, pd, {memory_, count_ * size_}, access));
  if (revocable_) keys_.resize(count_);
  for (std::size_t chunk = 0; chunk < keys_.size(); ++chunk) RTRS_TRY(grant(chunk));
  return {};
}

void Chunks::reset() {
  keys_.clear();
  whole_.reset();
}

std::vector<wire::Descriptor> Chunks::descriptors() const {
  if (!revocable_) return {describe({memory_, count_ * size_}, *whole_)};
  std::vector<wire::Descriptor> all;
  all.reserve(count_);
  for (std::size_t chunk = 0; chunk < count_; ++chunk) all.push_back(describe(bytes(chunk), *keys_[chunk]));
  return all;
}

Result<> Chunks::revoke(std::size_t chunk) {
  RTRS_TRY(check_verb(ibv_dereg_mr(keys_[chunk].get()), "ibv_dereg_mr"));
  std::ignore = keys_[chunk].release();
  return {};
}

Result<std::uint32_t> Chunks::grant(std::size_t chunk) {
  RTRS_TRY(transport::register_region(keys_[chunk], pd_, bytes(chunk), writable));
  return keys_[chunk]->rkey;
}

}  // namespace rtrs::server
