// The read and write commands. Both move a window of whole blocks at a time, whatever bytes were asked for.
#include <fmt/format.h>

#include <algorithm>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "tools/rtrs-blk/commands.hpp"
#include "tools/rtrs-blk/console.hpp"
#include "tools/rtrs-blk/local_file.hpp"
#include "tools/rtrs-blk/remote.hpp"
#include "tools/rtrs-blk/stop.hpp"

namespace verbstorm::blk {
namespace {

using rtrs::rnbd::Access;

// It is also how much is written between flushes, and so how much is kept to write again after a reconnect.
constexpr std::uint64_t largest_window = 16 << 20;

struct CopySettings {
  RemoteSettings remote;
  std::string file;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length;
};

std::uint64_t round_up(std::uint64_t size, std::uint64_t block) {
  return (size + block - 1) / block * block;
}

// Returns how many bytes there are from the offset on.
std::uint64_t check_range(const CopySettings& settings, const Remote& remote, std::uint64_t length) {
  const std::uint64_t size = remote.info().size;
  if (settings.offset > size || length > size - settings.offset) {
    throw BadInput(fmt::format("{} bytes at offset {} pass the end of {}, which has {}", length,
                               settings.offset, settings.remote.device, size));
  }
  return size - settings.offset;
}

std::size_t window_size(std::uint64_t length, std::size_t block) {
  return std::min(round_up(length, block) + block, largest_window);
}

int read(const CopySettings& settings) {
  Remote remote(settings.remote, Access::read_only);
  const std::uint64_t room = check_range(settings, remote, settings.length.value_or(0));
  const std::uint64_t length = settings.length.value_or(room);
  LocalFile output(settings.file, LocalFile::Use::output);
  const std::size_t block = remote.info().block_size;
  const auto window = remote.make_buffer(window_size(length, block));

  const Progress progress(length);
  for (std::uint64_t done = 0; done < length;) {
    if (stop_requested()) throw Stopped(fmt::format("stopped after {} of {} bytes", done, length));
    const std::size_t head = (settings.offset + done) % block;
    const std::size_t count = std::min(length - done, window.size() - head);
    remote.read(settings.offset + done - head, window.first(round_up(head + count, block)),
                [&](std::uint64_t moved) { progress.show(done + moved); });
    output.write(window.subspan(head, count));
    progress.show(done += count);
  }
  output.finish();
  return 0;
}

// Of `blocks`, which lie at `start` on the device, only the bytes from `head` to `end` are new. This fetches
// the rest, so that writing whole blocks changes nothing else.
void fill_edges(Remote& remote, std::uint64_t start, std::span<std::byte> blocks, std::size_t head,
                std::size_t end, std::span<std::byte> spare) {
  const auto quietly = [](std::uint64_t) {};
  if (head > 0) {
    remote.read(start, spare, quietly);
    std::ranges::copy(spare.first(head), blocks.begin());
  }
  if (const auto tail = blocks.subspan(end); !tail.empty()) {
    remote.read(start + blocks.size() - spare.size(), spare, quietly);
    std::ranges::copy(spare.last(tail.size()), tail.begin());
  }
}

int write(const CopySettings& settings) {
  LocalFile input(settings.file, LocalFile::Use::input);
  Remote remote(settings.remote, Access::read_write);
  const std::optional<std::uint64_t> length = input.remaining();
  const std::uint64_t room = check_range(settings, remote, length.value_or(0));
  const std::size_t block = remote.info().block_size;
  const auto buffer = remote.make_buffer(window_size(length.value_or(room), block) + block);
  const auto spare = buffer.first(block);
  const auto window = buffer.subspan(block);

  const Progress progress(length);
  std::uint64_t done = 0;
  for (bool more = true; more && done < room;) {
    const std::size_t head = (settings.offset + done) % block;
    const std::size_t wanted = std::min(room - done, window.size() - head);
    const std::size_t count = input.read(window.subspan(head, wanted));
    if (count == 0) break;
    more = count == wanted;
    const std::uint64_t start = settings.offset + done - head;
    const auto blocks = window.first(round_up(head + count, block));
    fill_edges(remote, start, blocks, head, head + count, spare);
    remote.write_and_flush(start, blocks, [&](std::uint64_t moved) { progress.show(done + moved); });
    progress.show(done += count);
  }
  if (done == room && input.read(spare.first(1)) != 0) {
    throw BadInput(fmt::format("{} does not fit in {}: only its first {} bytes were written", input.name(),
                               settings.remote.device, done));
  }
  if (stop_requested() && done != length) {
    throw Stopped(fmt::format("stopped after {} bytes, which are written and flushed", done));
  }
  return 0;
}

CopySettings& add_copy_options(cli::Command& command, const char* file_help) {
  auto& settings = command.make<CopySettings>();
  add_remote_options(command, settings.remote);
  command.positional("FILE", file_help, settings.file, cli::Command::Need::optional);
  command.option("--offset", "SIZE", "Where on the device to start (default 0)",
                 [&](const std::string& text) { settings.offset = parse_size(text); });
  return settings;
}

}  // namespace

void define_read(cli::Command command) {
  CopySettings& settings = add_copy_options(command, "Where to put the data (default: standard output)");
  command.option("--length", "SIZE", "How much to read (default: to the end)",
                 [&](const std::string& text) { settings.length = parse_size(text); });
  command.example(
      "rtrs-blk read --path 192.0.2.1 a.img copy.img\n"
      "rtrs-blk read --path 192.0.2.1 --offset 1MiB --length 100 a.img | od -c");
  command.action([&settings] { return read(settings); });
}

void define_write(cli::Command command) {
  const CopySettings& settings = add_copy_options(command, "The data (default: standard input)");
  command.example(
      "rtrs-blk write --path 192.0.2.1 --path 198.51.100.1 a.img backup.img\n"
      "echo hello | rtrs-blk write --path 192.0.2.1 --offset 1MiB a.img");
  command.action([&settings] { return write(settings); });
}

}  // namespace verbstorm::blk
