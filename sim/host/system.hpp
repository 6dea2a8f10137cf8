#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/host/descriptor.hpp"

// Small conveniences over system calls. The guest's static programs are built from these too.
namespace verbstorm::host {

// Throws RigBroke: "cannot <action>: <errno's text>".
[[noreturn]] void fail_to(const std::string& action);

template <typename Result>
Result checked(Result result, const std::string& action) {
  if (result < 0) fail_to(action);
  return result;
}

// False, with errno set, if not all of it could be written.
bool write_all(int descriptor, std::string_view bytes);
// The whole of a file that is already open, wherever its position stands.
std::string read_all(int descriptor);

// For small files such as those of /proc and /sys. A missing one reads as empty; the last newline is cut.
std::string read_setting(const std::filesystem::path& path);
bool write_setting(const std::filesystem::path& path, std::string_view value);

// A nameless file in memory.
Descriptor memory_file(std::string_view contents = {});

// The entries of a folder, sorted. None if it is missing.
std::vector<std::string> names_in(const std::filesystem::path& folder);

// An argument or environment list for exec. It points into `strings`.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

// "6.12.9-amd64"
std::string kernel_release();

// As a shell reports it: the exit status, or 128 plus the signal.
int shell_status(int wait_status);

}  // namespace verbstorm::host
