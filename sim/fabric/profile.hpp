#pragma once

#include <string_view>

namespace verbstorm {

// All that differs between the simulated devices.
struct Profile {
  std::string_view name;
  bool iwarp = false;
};

// "strict", "rxe" or "siw". Throws BadInput for any other.
const Profile& profile_named(std::string_view name);

}  // namespace verbstorm
