#include "sim/targets/rtrs/search/draw_rnbd.hpp"

#include <cerrno>

namespace verbstorm::scenario {

// Most requests lie in the first few sectors, so that they meet one another, and the end of the small file.
Io as_block_io(run::Dice& dice, Io io, const ServerSettings& server) {
  using enum Io::Mix;
  const std::uint32_t room = server.chunk_size - header_room;
  io = {
      .count = io.count, .depth = io.depth, .zero_copy = io.zero_copy, .wait = io.wait, .client = io.client};
  io.mix = dice.among({any, any, any, both, write, read, durable_write, flush});
  io.size =
      dice.one_in(10) ? dice.among({0U, 100U, room, room + 512}) : dice.among({512U, 512U, 1024U, 2048U});
  if (!dice.one_in(4)) io.at = dice.one_in(16) ? 100U : 512 * dice.among({0U, 0U, 0U, 1U, 7U, 8U, 9U, 10U});
  return io;
}

Open with_shared_device(run::Dice& dice, Open open) {
  open.device = dice.among<std::string>({"small", "small", "/small", "alias"});
  open.access = dice.among(
      {Access::read_write, Access::read_write, Access::migration, Access::migration, Access::read_only});
  return open;
}

Open with_odd_device(run::Dice& dice, Open open) {
  open.device =
      dice.among<std::string>({"missing", "folder", "pipe", "escape", "folder/../small", "/", "n", "n"});
  if (open.device == "n") open.device.assign(dice.among<std::size_t>({254, 255}), 'n');
  return open;
}

Disk draw_disk(run::Dice& dice, Duration delay) {
  using enum Disk::Call;
  Disk disk{.call = dice.among({any, open, read, write, allocate, sync, sync}),
            .short_transfers = dice.one_in(3),
            .cold = dice.one_in(2),
            .truncated = dice.one_in(8),
            .no_fallocate = dice.one_in(2)};
  if (dice.one_in(2)) disk.delay = delay;
  if (dice.one_in(3)) return disk;
  disk.fail = dice.among({EIO, EIO, EINTR,
                          disk.call == allocate || disk.call == read
                              ? EOPNOTSUPP
                              : dice.among({ENOSPC, EAGAIN, EXDEV, ENOTCONN})});
  disk.times = dice.among({1, 1, 2, 40});
  return disk;
}

}  // namespace verbstorm::scenario
