#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "sim/core/failure.hpp"
#include "sim/core/types.hpp"
#include "sim/input/document.hpp"

// A codec ties a variable to its written form. One description then reads a file, writes one and gives the
// schema, so the three cannot drift apart.
namespace verbstorm::input {

using Schema = nlohmann::ordered_json;

struct Codec {
  std::function<void(const Node&)> read;  // Throws InputError.
  std::function<Node()> write;
  std::function<Schema()> schema;
};

struct Key {
  std::string_view name;
  Codec codec;
  std::string_view help;
  bool required = false;
};
using Keys = std::vector<Key>;
using Words = std::span<const std::string_view>;

// The place of the node's text among `words`. `what` names it in the error: "key", "step".
std::size_t choose(const Node& node, Words words, std::string_view what);
Schema schema_of(Words words);
const Node* find_value(const Node& map, std::string_view key);

// `parse` may throw BadInput.
Codec scalar(std::function<void(const std::string&)> parse, std::function<std::string()> print,
             Schema schema);

Codec text(std::string& value);
Codec flag(bool& value);
Codec integer(int& value, int lowest, int highest);
Codec size(std::uint32_t& value, std::uint32_t lowest, std::uint32_t highest);
Codec duration(Duration& value, Duration lowest = {});
Codec error_number(int& value);  // An errno, or "none".
Codec version(int own);          // Of a file's format.
std::uint64_t parse_unsigned(std::string_view text, std::uint64_t highest = UINT64_MAX);

// `words[0]` stands for the enumerator `first`.
template <typename Enum>
Codec word(Enum& value, Words words, Enum first = {}) {
  const auto offset = static_cast<std::size_t>(first);
  return {[=, &value](const Node& node) { value = static_cast<Enum>(offset + choose(node, words, "value")); },
          [=, &value] {
            const std::size_t place = static_cast<std::size_t>(value) - offset;
            return Node::scalar(std::string(words[place < words.size() ? place : 0]));
          },
          [=] { return schema_of(words); }};
}

// Runs `check` after reading; a BadInput from it is blamed on this value.
Codec checked(Codec codec, std::function<void()> check);

// Writes one item a line.
Codec in_block(Codec codec);

// Keys are read in the order given here, whatever their order in the file. A lone value stands for the key
// named `shorthand`.
void read_keys(const Node& node, const Keys& keys, std::string_view shorthand = {});
Node write_keys(const Keys& keys, const Keys& defaults);
Schema schema_of(const Keys& keys, std::string_view shorthand = {});

// `bind` returns the keys of a T. Those that equal `base`'s are not written.
template <typename T, typename Bind>
Codec record(T& value, const T& base, Bind bind, std::string_view shorthand = {}) {
  return {[=, &value](const Node& node) { read_keys(node, bind(value), shorthand); },
          [=, &value] {
            T defaults = base;
            return write_keys(bind(value), bind(defaults));
          },
          [=, &value] { return schema_of(bind(value), shorthand); }};
}

void require_list(const Node& node, std::size_t most);

// `bind` returns the codec of one item.
template <typename T, typename Bind>
Codec list(std::vector<T>& items, std::size_t most, Bind bind) {
  return {[=, &items](const Node& node) {
            require_list(node, most);
            for (const Node& item : node.items) bind(items.emplace_back()).read(item);
          },
          [=, &items] {
            Node node{.kind = Node::Kind::list, .block = true};
            for (T& item : items) node.items.push_back(bind(item).write());
            return node;
          },
          [=] {
            T item{};
            return Schema{{"type", "array"}, {"maxItems", most}, {"items", bind(item).schema()}};
          }};
}

// A key that may be absent. `bind` returns the codec of a T.
template <typename T, typename Bind>
Codec maybe(std::optional<T>& value, Bind bind) {
  return {[=, &value](const Node& node) { bind(value.emplace()).read(node); },
          [=, &value] { return value ? bind(*value).write() : Node{}; },
          [=] {
            T item{};
            return bind(item).schema();
          }};
}

}  // namespace verbstorm::input
