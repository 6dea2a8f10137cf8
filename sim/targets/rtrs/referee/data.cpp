#include "sim/targets/rtrs/referee/data.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/core/random.hpp"

namespace verbstorm::scenario {
namespace {

// Each word is one stride on from the last. That is cheap, and data that is shifted or mixed with another
// request's differs everywhere.
constexpr std::uint64_t stride = 0x9e3779b97f4a7c15U;
constexpr std::size_t word_size = sizeof(std::uint64_t);

}  // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint64_t offset, std::uint64_t content) {
  std::uint64_t word = mix(offset, content);
  std::byte* at = bytes.data();
#pragma GCC unroll 8
  for (std::size_t left = bytes.size() / word_size; left > 0; --left, at += word_size, word += stride) {
    std::memcpy(at, &word, word_size);
  }
  if (const std::size_t rest = bytes.size() % word_size; rest > 0) std::memcpy(at, &word, rest);
}

bool has_pattern(std::span<const std::byte> bytes, std::uint64_t offset, std::uint64_t content) {
  std::uint64_t word = mix(offset, content);
  const std::byte* at = bytes.data();
#pragma GCC unroll 8
  for (std::size_t left = bytes.size() / word_size; left > 0; --left, at += word_size, word += stride) {
    std::uint64_t found = 0;
    std::memcpy(&found, at, word_size);
    if (found != word) return false;
  }
  const std::size_t rest = bytes.size() % word_size;
  return rest == 0 || std::memcmp(at, &word, rest) == 0;
}

std::uint64_t DataCheck::take_block(std::uint32_t size, int user) {
  for (auto& [offset, block] : blocks_) {
    if (block.lent || block.given_up || block.size != size || block.user != user) continue;
    block.lent = true;
    return offset;
  }
  constexpr std::uint64_t page = 4096;
  const std::uint64_t offset = end_;
  end_ += std::max((size + page - 1) / page, std::uint64_t{1}) * page;
  blocks_.emplace(offset, Block{.size = size, .user = user, .lent = true});
  return offset;
}

void DataCheck::return_block(std::uint64_t offset) {
  blocks_.at(offset).lent = false;
}

void DataCheck::arrived(const Order& write, std::span<const std::byte> data) {
  if (has_pattern(data, write.offset, write.id)) return;
  report_("wrong-data",
          fmt::format("write {} reached the server with other data than the client sent", write.id));
}

void DataCheck::stored(const Order& write) {
  Block& block = blocks_.at(write.offset);
  block.stored = write.id;
  if (write.id < block.content && !block.given_up) report_undone(write.id, block.content);
}

void DataCheck::written(const Order& write, bool surely) {
  Block& block = blocks_.at(write.offset);
  if (!surely) return block.possible.push_back(write.id);
  block.content = write.id;
  // The older one came between the newer one's turn on the disk and its acknowledgement.
  if (block.stored != 0 && block.stored < write.id && !block.given_up) report_undone(block.stored, write.id);
  if (keeps_order_) block.possible.clear();
}

void DataCheck::report_undone(std::uint64_t older, std::uint64_t newer) {
  report_(
      "wrong-data",
      fmt::format("write {} took effect on top of the newer write {}, which was acknowledged", older, newer));
}

void DataCheck::read(const Order& read, std::span<const std::byte> data) {
  const Block& block = blocks_.at(read.offset);
  const auto holds = [&](std::uint64_t content) { return has_pattern(data, read.offset, content); };
  if (block.given_up || (block.content == 0 && !blank_is_known_) || holds(block.content) ||
      std::ranges::any_of(block.possible, holds))
    return;
  report_("wrong-data",
          block.content == 0
              ? fmt::format("read {} did not return what its block began with", read.id)
              : fmt::format("read {} did not return what write {} had stored", read.id, block.content));
}

}  // namespace verbstorm::scenario
