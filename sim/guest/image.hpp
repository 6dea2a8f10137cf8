#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// What the guest boots from: a folder of the cache that share/verbstorm/guest-setup has prepared.
namespace verbstorm::host {

// Prepares it first if it is missing or damaged. `kernel` is the user's own, or empty. Throws BadInput for a
// folder that holds no usable kernel, and CannotRun if this machine lacks something.
std::filesystem::path prepare_image(const std::filesystem::path& kernel);

// Runs a script that prints a folder, or else the reason for its exit status, which is then thrown.
std::filesystem::path prepare_folder(const std::filesystem::path& script, std::vector<std::string> arguments,
                                     const std::string& what);

// Debian's, if it has been prepared. Throws RigBroke if it has been damaged since.
std::optional<std::filesystem::path> find_image();

// Throws CannotRun if this machine could not prepare Debian's.
void check_image_prerequisites();

// The guest's first process. Throws CannotRun if this build has none.
std::filesystem::path agent_program();

// An archive of the agent and the image's boot modules.
std::string make_initramfs(const std::filesystem::path& image);

}  // namespace verbstorm::host
