#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The kernel's own RNBD client and server, driven through modprobe and sysfs. Errors are positive errnos.
namespace verbstorm::kernel_rnbd {

int write_attribute(const std::filesystem::path& path, std::string_view value);
// The numbers that an attribute begins with, padded with zeros to `count`.
std::vector<std::uint64_t> read_numbers(const std::filesystem::path& path, std::size_t count);

// Under an RTRS session's folder, the path that ends at this numeric server address.
std::optional<std::filesystem::path> find_path(const std::filesystem::path& session,
                                               const std::string& server_address);

// Given the path's folder. Returns once the attempt has ended.
int reconnect_path(const std::filesystem::path& path);

// These throw CannotRun outside the guest, whose modules are the only ones that may be changed.
void require_guest();
void load_module(const std::string& name, const std::vector<std::string>& parameters = {});
// False if it is still in use.
bool unload_module(const std::string& name);

}  // namespace verbstorm::kernel_rnbd
