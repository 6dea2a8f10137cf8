#pragma once

#include <mutex>
#include <type_traits>

#include "sim/fabric/world.hpp"

// Turns a function of the fabric into one with rdma-core's signature: it takes the lock, finds the objects
// behind the handles, refuses stale ones, and reports failure in the function's own convention.
//
// A parameter that the fabric takes by reference must not be null. One that it takes by pointer may be.
namespace verbstorm::fabric {

// The fabric that calls go to, or null.
extern World* current_world;

enum class Convention : std::uint8_t {
  errno_returned,  // Most of libibverbs. Also for functions that return an object or nothing.
  minus_one,       // librdmacm: -1, with errno set.
  count,           // A number, which is negative on failure.
};

namespace entry_detail {

template <typename Wanted>
using Object = std::conditional_t<std::is_reference_v<Wanted>, std::remove_reference_t<Wanted>,
                                  std::remove_pointer_t<Wanted>>;

template <typename Wanted>
constexpr bool is_handle = std::is_base_of_v<Pooled, Object<Wanted>>;

template <typename Wanted, typename Given>
Object<Wanted>* object_behind(Given given) {
  if constexpr (std::is_same_v<Object<Wanted>, Context>) {
    return context_of(given);
  } else {
    return static_cast<Object<Wanted>*>(given);
  }
}

template <typename Wanted, typename Given>
bool is_acceptable(Given given) {
  if constexpr (is_handle<Wanted>) {
    return given != nullptr ? object_behind<Wanted>(given)->live() : std::is_pointer_v<Wanted>;
  } else if constexpr (std::is_reference_v<Wanted>) {
    return given != nullptr;
  } else {
    return true;
  }
}

template <typename Wanted, typename Given>
Wanted convert(Given given) {
  if constexpr (std::is_reference_v<Wanted>) {
    return *object_behind<Wanted>(given);
  } else if constexpr (is_handle<Wanted>) {
    return object_behind<Wanted>(given);
  } else {
    return given;
  }
}

template <Convention convention, typename Result>
Result failure(int error) {
  errno = error;
  if constexpr (std::is_same_v<Result, int>) {
    return convention == Convention::errno_returned ? error : -1;
  } else {
    return Result();
  }
}

}  // namespace entry_detail

template <auto function, Convention convention = Convention::errno_returned>
struct Entry;

template <typename Result, typename... Wanted, Result (*function)(World&, Wanted...), Convention convention>
struct Entry<function, convention> {
  template <typename... Given>
  static Result call(Given... given) {
    using namespace entry_detail;
    World* world = current_world;
    if (world == nullptr) return failure<convention, Result>(ENODEV);
    const std::lock_guard guard(world->environment);
    if (!(is_acceptable<Wanted>(given) && ...)) return failure<convention, Result>(EINVAL);
    if constexpr (std::is_same_v<Result, int> && convention != Convention::count) {
      const int error = function(*world, convert<Wanted>(given)...);
      return error == 0 ? 0 : failure<convention, int>(error);
    } else {
      return function(*world, convert<Wanted>(given)...);
    }
  }

  template <typename... Given>
  using Pointer = Result (*)(Given...);
  template <typename... Given>
  constexpr operator Pointer<Given...>() const {
    return call<Given...>;
  }
};

}  // namespace verbstorm::fabric
