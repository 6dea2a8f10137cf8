#pragma once

#include <cstddef>
#include <filesystem>

namespace rtrs::server {

// The machine's `physical` bytes, or fewer if this process's cgroup or one above it has a limit. `root` is
// the folder that holds proc and sys.
std::size_t usable_memory(std::size_t physical, const std::filesystem::path& root);

}  // namespace rtrs::server
