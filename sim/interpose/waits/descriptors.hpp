#pragma once

#include <cstddef>

struct pollfd;

// poll, select and epoll report a watched descriptor as readable when, and only when, a get would find
// something there. Its companion wakes them for the pipeline's own events, and has_event() keeps them asleep
// when a fault takes the provider's.
namespace verbstorm::interpose {

// The companion may be -1. False if the descriptor's number is too high.
bool watch_descriptor(int descriptor, int companion);
void forget_descriptor(int descriptor);
void forget_descriptors();
bool watches_any();
bool is_watched(int descriptor);
int companion_of(int descriptor);  // -1 if it has none.

// has_event(), for a caller that must neither be cancelled in it nor lose its errno.
bool confirm_readable(int descriptor);

// The C library's own.
int plain_poll(pollfd* entries, std::size_t count, int timeout_ms);

}  // namespace verbstorm::interpose
