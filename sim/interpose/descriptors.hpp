#pragma once

#include <cstddef>

struct pollfd;

// poll, select and epoll report a descriptor as readable when its companion is.
namespace verbstorm::interpose {

int companion_of(int descriptor);  // -1 if it has none.
// -1 removes it. False if the descriptor's number is too high.
bool set_companion(int descriptor, int companion);
void forget_companions();

// The C library's own.
int plain_poll(pollfd* entries, std::size_t count, int timeout_ms);

}  // namespace verbstorm::interpose
