#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace verbstorm {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::nanoseconds;  // Since the run began.
inline constexpr Time never = Time::max();

enum class Backend : std::uint8_t { sim, rxe, siw };
inline constexpr std::string_view backend_names[] = {"sim", "rxe", "siw"};
inline std::string_view name(Backend backend) {
  return backend_names[static_cast<std::size_t>(backend)];
}
// Throws BadInput.
Backend parse_backend(std::string_view word);

enum class Side : std::uint8_t { none, client, server };
std::string_view name(Side side);

// What a task is working on. Verbs objects inherit it, and triggers match on it.
struct Label {
  Side side = Side::none;
  int path = -1;
  bool operator==(const Label&) const = default;
};

// Tasks are numbered from 1 in order of creation; 0 is the bench itself, as in a timer.
using TaskId = std::uint32_t;

enum class ObjectKind : std::uint8_t {
  none,
  context,
  pd,
  mr,
  mw,
  cq,
  comp_channel,
  qp,
  srq,
  ah,
  event_channel,
  id,
  event,
  mutex,
  condition,
  atomic,
  descriptor,
  task,
};
std::string_view name(ObjectKind kind);

// Names an object by order of creation within its kind, from 1. Addresses come back; these do not.
struct ObjectRef {
  ObjectKind kind = ObjectKind::none;
  std::uint32_t number = 0;

  explicit operator bool() const { return kind != ObjectKind::none; }
  bool operator==(const ObjectRef&) const = default;
  [[nodiscard]] std::uint64_t key() const {
    return std::uint64_t{number} << 8 | static_cast<std::uint8_t>(kind);
  }
};
std::string to_string(ObjectRef object);  // "pd#1"

}  // namespace verbstorm
