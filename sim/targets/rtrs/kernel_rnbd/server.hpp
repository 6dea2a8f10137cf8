#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace verbstorm::kernel_rnbd {

// The guest's one RAM disk, full of zeros.
class RamDisk {
 public:
  explicit RamDisk(std::uint64_t size);
  ~RamDisk();
  RamDisk(const RamDisk&) = delete;
  RamDisk& operator=(const RamDisk&) = delete;

  static constexpr const char* name = "ram0";
};

// rnbd_server, exporting /dev on every address. Its settings are fixed at load, so it is loaded afresh.
class Server {
 public:
  struct Options {
    std::uint16_t port = 1234;
    int queue_depth = 512;
    std::uint32_t chunk_size = 131072;
    bool always_invalidate = true;
  };
  explicit Server(const Options& options);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // A run that was killed leaves its server behind.
  static void stop_any();
  // Their folders in sysfs.
  static std::vector<std::filesystem::path> sessions();
};

}  // namespace verbstorm::kernel_rnbd
