#pragma once

namespace verbstorm::host::agent {

// When one emulated CPU patches kernel code that another is running, QEMU 7.2 can keep its translation of the
// breakpoint that the patch passes through, and the kernel panics. So an emulated guest boots on one CPU.
// This makes the patches that scenarios would cause, and then starts the rest. It needs the devices.
void start_other_processors();

}  // namespace verbstorm::host::agent
