#pragma once

#include <functional>
#include <memory>
#include <rtrs/rnbd.hpp>
#include <string>
#include <vector>

#include "tools/cli/command.hpp"
#include "tools/rtrs-blk/pump.hpp"

namespace verbstorm::blk {

struct RemoteSettings {
  rtrs::ClientOptions session;
  std::string device;
  std::size_t depth = 16;
};

// Adds the DEVICE argument too.
void add_remote_options(cli::Command& command, RemoteSettings& settings);

// The device that a client command works on. Failures are thrown, with the exit status that fits.
class Remote {
 public:
  Remote(const RemoteSettings& settings, rtrs::rnbd::Access access);

  [[nodiscard]] rtrs::rnbd::Client& client() const { return *client_; }
  [[nodiscard]] const rtrs::rnbd::DeviceInfo& info() const { return info_; }

  // Once. Requests on these bytes are not copied, if the limit on locked memory allows.
  std::span<std::byte> make_buffer(std::size_t size);
  // On part of that buffer.
  [[nodiscard]] Piece piece(Piece::Kind kind, std::uint64_t offset, std::span<std::byte> bytes) const;

  // Both take whole blocks of the buffer, and outlast a lost connection or a restart of the server. `moved`
  // is told now and then how many of the bytes are on their way.
  using Moved = std::function<void(std::uint64_t)>;
  void read(std::uint64_t offset, std::span<std::byte> bytes, const Moved& moved);
  void write_and_flush(std::uint64_t offset, std::span<std::byte> bytes, const Moved& moved);

 private:
  rtrs::Result<> transfer(Piece::Kind kind, std::uint64_t offset, std::span<std::byte> bytes,
                          const Moved& moved);
  rtrs::Result<> flush();
  void persist(const std::string& action, const std::function<rtrs::Result<>()>& attempt);

  RemoteSettings settings_;
  std::vector<std::byte> buffer_;
  std::unique_ptr<rtrs::rnbd::Client> client_;
  rtrs::rnbd::DeviceInfo info_;
  rtrs::Memory memory_;
};

}  // namespace verbstorm::blk
