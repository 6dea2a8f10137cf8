#pragma once

#include "sim/host/descriptor.hpp"

// Brings the guest up to the point where its boot can be saved: nothing here depends on the host.
namespace verbstorm::host::agent {

// Mounts the kernel's own file systems, loads the boot modules and returns the port to the host.
Descriptor boot();

// Makes rxe0, siw0 and the spare device, those of them that are missing and whose driver the kernel has.
void provide_devices();

inline constexpr const char* rxe_address = "198.19.0.1";
inline constexpr const char* siw_address = "198.19.1.1";

}  // namespace verbstorm::host::agent
