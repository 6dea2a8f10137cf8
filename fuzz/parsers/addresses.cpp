// An address is refused, or prints as text that means the same.

#include <rtrs/address.hpp>

#include "fuzz/parsers/target.hpp"

namespace {

template <typename Parsed>
void try_as(std::string_view text) {
  if (const auto parsed = Parsed::parse(text))
    verbstorm::fuzz::require(Parsed::parse(parsed->to_string()) == *parsed);
}

}  // namespace

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try_as<rtrs::Address>(text);
  try_as<rtrs::PathAddress>(text);
  return 0;
}
