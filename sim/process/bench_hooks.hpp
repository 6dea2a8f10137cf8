#pragma once

// What the shim offers to the preload library. On real devices there is no shim, and these are null.
extern "C" {

// Lets another thread run before this one enters rdma-core. `function` tells such places apart.
[[gnu::weak]] void verbstorm_sim_entry(unsigned function);
// Locks that are taken by the code in this range are the bench's own, and no scheduling points.
[[gnu::weak]] void verbstorm_sim_exempt(const void* begin, const void* end);
// Returns once gdb is attached to this process.
[[gnu::weak]] void verbstorm_sim_debug();
}
