#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace verbstorm {

// Throws BadInput, naming the file and the cause.
std::string read_file(const std::filesystem::path& path);

// Makes the folders on the way, and replaces the file whole or not at all. Throws RigBroke for a full disk
// and BadInput for a place that cannot be written.
void write_file(const std::filesystem::path& path, std::string_view contents);

// Refuses, before any work is done, a folder that write_file() could not write to. Leaves nothing behind.
void require_writable(const std::filesystem::path& folder);

// The running program, and the folders that hold its private libraries and its data: lib/verbstorm and
// share/verbstorm beside its bin folder, in a build tree as in an installation.
std::filesystem::path own_program();
std::filesystem::path library_folder();
std::filesystem::path data_folder();

}  // namespace verbstorm
