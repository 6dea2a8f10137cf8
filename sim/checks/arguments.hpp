#pragma once

#include <array>

#include "sim/core/call.hpp"
#include "sim/core/types.hpp"

namespace verbstorm::checks {

struct Handle {
  ObjectKind kind;
  const void* address;
};

// The objects that a call names, the main one first. Only that one can be null.
struct Handles {
  std::size_t count = 0;
  std::array<Handle, 6> items;

  [[nodiscard]] const Handle* begin() const { return items.data(); }
  [[nodiscard]] const Handle* end() const { return items.data() + count; }
};

// Reads the caller's attribute structs, and never an object.
Handles handles_given(const Call& call);
// The object that a successful call made or handed out; a null address if none.
Handle handle_returned(const Call& call);

}  // namespace verbstorm::checks
