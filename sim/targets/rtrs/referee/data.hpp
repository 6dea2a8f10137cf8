#pragma once

#include <map>
#include <span>
#include <vector>

#include "sim/targets/rtrs/referee/requests.hpp"

namespace verbstorm::scenario {

// A write's data follows from its id. Content 0 is what a block holds before its first write.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t offset, std::uint64_t content);
bool has_pattern(std::span<const std::byte> bytes, std::uint64_t offset, std::uint64_t content);

// A block has one request in flight at most, so its writes are ordered by their ids. Once a write has been
// acknowledged, no older one may take effect after it. A read must find that write, or a later one that
// failed: that may have run, and may still.
class DataCheck {
 public:
  // `blank_is_known` is false for a disk that starts with contents of its own. `keeps_order` is false for the
  // kernel's server, which makes no such promise about writes that have failed.
  DataCheck(const Report& report, bool blank_is_known, bool keeps_order = true)
      : report_(report), blank_is_known_(blank_is_known), keeps_order_(keeps_order) {}

  // Lends a block of this size, if possible one that has been used before. Writes are ordered only between
  // one client and one server, so a block stays with the `user` that first had it.
  std::uint64_t take_block(std::uint32_t size, int user = 0);
  void return_block(std::uint64_t offset);

  void arrived(const Order& write, std::span<const std::byte> data);
  // The server has put it on the disk.
  void stored(const Order& write);
  void written(const Order& write, bool surely);
  // Nothing can be said of the block from now on.
  void give_up(std::uint64_t offset) { blocks_.at(offset).given_up = true; }
  void read(const Order& read, std::span<const std::byte> data);

 private:
  struct Block {
    std::uint32_t size = 0;
    int user = 0;
    bool lent = false;
    bool given_up = false;
    std::uint64_t content = 0;  // The last write that was acknowledged.
    std::uint64_t stored = 0;   // The last that the server was seen to store.
    std::vector<std::uint64_t> possible;
  };
  void report_undone(std::uint64_t older, std::uint64_t newer);

  const Report& report_;
  bool blank_is_known_;
  bool keeps_order_;
  std::map<std::uint64_t, Block> blocks_;
  std::uint64_t end_ = 0;
};

}  // namespace verbstorm::scenario
