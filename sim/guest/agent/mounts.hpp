#pragma once

#include "sim/guest/channel.hpp"

// The guest's view of the host's files.
namespace verbstorm::host::agent {

inline constexpr const char* host_root = "/host";
// For modprobe, under a command's root: lib/modules, and no configuration.
inline constexpr const char* modprobe_root = "/run/verbstorm";

// /dev, /proc and /sys.
void mount_kernel_folders();

// Mounts the host's exports, once for all commands.
void mount_host(const Attachment& attachment);

// Moves this process to a root of its own: the host's files, the writable folders, and scratch folders that
// no other command sees.
void enter_command_root(const Attachment& attachment, const Request& request);

// Returns once the host has all that was written to its folders.
void flush_writable(const Attachment& attachment);

}  // namespace verbstorm::host::agent
