#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <tl/expected.hpp>
#include <vector>

namespace verbstorm::kernel_rnbd {

// One block device of rnbd_client, in a session of its own.
class Mapping {
 public:
  struct Options {
    std::string session = "verbstorm";
    std::vector<std::string> paths;  // "ip:SOURCE@ip:DESTINATION"
    std::uint16_t port = 1234;
    std::string device;  // As the server knows it.
    std::string access = "rw";
  };
  static tl::expected<std::unique_ptr<Mapping>, int> map(const Options& options);
  // Unmaps whatever a killed run left, since the kernel outlives it.
  static void unmap_all();

  Mapping(std::string session, std::string disk) : session_(std::move(session)), disk_(std::move(disk)) {}
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] std::string device() const { return "/dev/" + disk_; }
  [[nodiscard]] std::filesystem::path disk_folder() const { return "/sys/block/" + disk_; }
  [[nodiscard]] std::filesystem::path session_folder() const { return "/sys/class/rtrs-client/" + session_; }
  // False from the loss of the last path until the device has been opened again.
  [[nodiscard]] bool is_open() const;

 private:
  std::string session_;
  std::string disk_;
};

}  // namespace verbstorm::kernel_rnbd
