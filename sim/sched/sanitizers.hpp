#pragma once

// What ThreadSanitizer must be told about fibers. In other builds all of it is empty.

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>

extern "C" {
void AnnotateIgnoreReadsBegin(const char* file, int line);
void AnnotateIgnoreReadsEnd(const char* file, int line);
}
#endif

namespace verbstorm::sched::tsan {

#ifdef __SANITIZE_THREAD__
inline constexpr bool enabled = true;
inline void acquire(void* address) {
  __tsan_acquire(address);
}
inline void release(void* address) {
  __tsan_release(address);
}
// Despite their names these cover writes too.
inline void begin_ignoring() {
  AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
}
inline void end_ignoring() {
  AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
}
#else
inline constexpr bool enabled = false;
inline void acquire(void* /*address*/) {}
inline void release(void* /*address*/) {}
inline void begin_ignoring() {}
inline void end_ignoring() {}
#endif

// The bench's own state is safe because one fiber runs at a time. Showing it to the sanitizer under a lock
// would order every pair of tasks that call the bench, and so hide the program's races.
struct Unobserved {
  Unobserved() { begin_ignoring(); }
  ~Unobserved() { end_ignoring(); }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
};

}  // namespace verbstorm::sched::tsan
