#pragma once

#include <chrono>
#include <stdexcept>

// SIGTERM and SIGINT. The first asks for a clean stop, and a second ends the program at once.
namespace verbstorm::blk {

// Before any other thread exists. A signal still ends the program until begin_clean_stops().
void watch_stop_signals();
void begin_clean_stops();

bool stop_requested();
// These return false on a request to stop.
bool sleep_unless_stopped(std::chrono::milliseconds duration);
bool wait_until_readable(int descriptor);
void wait_for_stop();

// Work was left undone, and the message says how much.
struct Stopped : std::runtime_error {
  using std::runtime_error::runtime_error;
};
// So that the parent sees the signal in the exit status.
[[noreturn]] void end_by_stop_signal();

}  // namespace verbstorm::blk
