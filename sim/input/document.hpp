#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core/failure.hpp"
#include "sim/input/text.hpp"

// YAML as a plain tree that remembers where each value stood.
namespace verbstorm::input {

inline constexpr std::size_t max_nesting = 32;
inline constexpr std::size_t max_values = 100'000;  // With aliases expanded.

struct Position {
  int line = 1;
  int column = 1;
};

struct Node {
  enum class Kind : std::uint8_t { nothing, scalar, list, map };

  Kind kind = Kind::nothing;
  std::string text;
  std::vector<Node> items;  // A map's keys and values take turns.
  Position position;
  bool block = false;  // Written one item a line.

  static Node scalar(std::string value) { return {Kind::scalar, std::move(value)}; }
  void add(std::string_view key, Node value);
};

struct InputError : std::runtime_error {
  InputError(Position where, const std::string& message) : std::runtime_error(message), position(where) {}
  [[nodiscard]] BadInput in(const std::string& file_name) const;
  Position position;
};

// Throws InputError.
Node parse_document(std::string_view bytes);

std::string write_document(const Node& root);
std::string write_line(const Node& node);

}  // namespace verbstorm::input
