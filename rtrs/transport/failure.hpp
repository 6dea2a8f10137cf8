#pragma once

#include <cerrno>
#include <cstdlib>

#include <rtrs/common.hpp>

// Returns the error of a Result that holds one.
#define RTRS_TRY(expression)                                                     \
  do {                                                                           \
    if (auto tried = (expression); !tried) return tl::unexpected(tried.error()); \
  } while (false)

namespace rtrs {

inline tl::unexpected<Error> failure(int code, const char* what) {
  return tl::unexpected(Error{code, what});
}

// For a call that has just failed and set errno.
inline tl::unexpected<Error> errno_failure(const char* what) {
  return failure(errno != 0 ? errno : EIO, what);
}

// For rdma_* calls, which return -1 and set errno.
inline Result<> check_cm(int returned, const char* what) {
  if (returned != 0) return errno_failure(what);
  return {};
}

// For verbs, which return an errno. siw's is negative, and from its doorbell it is -1 with errno set.
inline Result<> check_verb(int returned, const char* what) {
  if (returned == -1) return errno_failure(what);
  if (returned != 0) return failure(std::abs(returned), what);
  return {};
}

// When siw refuses the tail of a chain, it may name the request and still return 0. While its connection
// closes it gives ENOTCONN, which races with a flush and a CM event, and so has to mean what they do.
inline Result<> check_post(int returned, const void* refused, const char* what) {
  const Result<> posted = check_verb(returned == 0 && refused != nullptr ? EIO : returned, what);
  return !posted && posted.error().code == ENOTCONN ? failure(ECONNRESET, what) : posted;
}

}  // namespace rtrs
