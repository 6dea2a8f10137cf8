#pragma once

#include <filesystem>
#include <string>

// A pipe can be read only once, but the command may start again: in the guest, with a defect loaded, or from
// a rerun line. So what came through one is kept in a file.
namespace verbstorm::tools {

// Saves those inputs under `folder`, and puts the copies' names into own_arguments().
void keep_piped_inputs(const std::filesystem::path& folder);

// The copy's name if the file has one, and otherwise its own.
std::string lasting_name(const std::string& file);

}  // namespace verbstorm::tools
