#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace verbstorm::fuzz {

// Scenarios that are each simpler in one way, the boldest cuts first.
std::vector<scenario::Scenario> simpler(const scenario::Scenario& scenario);

// Steps and faults together, nested steps included.
std::size_t size_of(const scenario::Scenario& scenario);

// `items` without up to `length` of them, from `start` on.
template <typename Item>
std::vector<Item> without(std::vector<Item> items, std::size_t start, std::size_t length) {
  const auto first = items.begin() + static_cast<std::ptrdiff_t>(start);
  items.erase(first, first + static_cast<std::ptrdiff_t>(std::min(length, items.size() - start)));
  return items;
}

}  // namespace verbstorm::fuzz
