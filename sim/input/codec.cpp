#include "sim/input/codec.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "sim/core/units.hpp"

namespace verbstorm::input {
namespace {

// Far enough from overflow that sums and multiples of durations stay safe.
constexpr Duration longest_duration = std::chrono::hours(1);

void require_scalar(const Node& node) {
  if (node.kind == Node::Kind::nothing) throw InputError(node.position, "a value is missing; give one");
  if (node.kind == Node::Kind::scalar) return;
  throw InputError(node.position, fmt::format("a single value belongs here, not a {}; check the indentation",
                                              node.kind == Node::Kind::list ? "list" : "set of keys"));
}

std::string advice(std::string_view given, Words words) {
  if (words.empty()) return "nothing belongs here, so remove it";
  const std::size_t colon = given.find_first_of(":=");
  if (colon != std::string_view::npos && colon > 0) {
    return fmt::format("write '{}: {}', with a colon and a space", trim(given.substr(0, colon)),
                       trim(given.substr(colon + 1, 40)));
  }
  if (const auto likely = closest(given, words)) return fmt::format("did you mean '{}'?", *likely);
  return fmt::format("use one of {}", fmt::join(words, ", "));
}

void blame(const Node& node, const std::function<void()>& action) {
  try {
    action();
  } catch (const BadInput& error) {
    throw InputError(node.position, error.what());
  }
}

bool equal(const Node& left, const Node& right) {
  return left.kind == right.kind && left.text == right.text &&
         std::ranges::equal(left.items, right.items, equal);
}

// A key with no value has no place of its own: the parser points past it.
void read_value(const Key& key, const Node& name, const Node& value) {
  key.codec.read(value.kind == Node::Kind::nothing ? Node{.position = name.position} : value);
}

}  // namespace

std::size_t choose(const Node& node, Words words, std::string_view what) {
  require_scalar(node);
  const auto found = std::ranges::find_if(words, [&](auto word) { return same_word(word, node.text); });
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  const std::string_view given = std::string_view(node.text).substr(0, 60);
  throw InputError(node.position, fmt::format("unknown {} '{}'; {}", what, given, advice(given, words)));
}

Schema schema_of(Words words) {
  return {{"enum", std::vector(words.begin(), words.end())}};
}

const Node* find_value(const Node& map, std::string_view key) {
  if (map.kind != Node::Kind::map) return nullptr;
  for (std::size_t at = 0; at < map.items.size(); at += 2) {
    if (same_word(map.items[at].text, key)) return &map.items[at + 1];
  }
  return nullptr;
}

Codec scalar(std::function<void(const std::string&)> parse, std::function<std::string()> print,
             Schema schema) {
  return {[parse = std::move(parse)](const Node& node) {
            require_scalar(node);
            blame(node, [&] { parse(std::string(trim(node.text))); });
          },
          [print = std::move(print)] { return Node::scalar(print()); },
          [schema = std::move(schema)] { return schema; }};
}

Codec text(std::string& value) {
  return {[&value](const Node& node) {
            if (node.kind != Node::Kind::nothing) require_scalar(node);
            value = node.text;
          },
          [&value] { return Node::scalar(value); }, [] { return Schema{{"type", {"string", "number"}}}; }};
}

Codec flag(bool& value) {
  return scalar([&value](const std::string& given) { value = parse_switch(given); },
                [&value] { return value ? "true" : "false"; },
                {{"enum", {true, false, "on", "off", "yes", "no"}}});
}

Codec integer(int& value, int lowest, int highest) {
  return scalar(
      [=, &value](const std::string& given) {
        value = static_cast<int>(parse_integer(given, lowest, highest));
      },
      [&value] { return std::to_string(value); },
      {{"type", "integer"}, {"minimum", lowest}, {"maximum", highest}});
}

Codec size(std::uint32_t& value, std::uint32_t lowest, std::uint32_t highest) {
  const auto parse = [=, &value](const std::string& given) {
    const std::uint64_t bytes = parse_size(given);
    if (bytes < lowest || bytes > highest) {
      throw BadInput(fmt::format("'{}' is out of range; use {} to {}", given, format_size(lowest),
                                 format_size(highest)));
    }
    value = static_cast<std::uint32_t>(bytes);
  };
  return scalar(parse, [&value] { return format_size(value); },
                {{"type", {"integer", "string"}}, {"examples", {"4KiB"}}});
}

Codec duration(Duration& value, Duration lowest) {
  const auto parse = [=, &value](const std::string& given) {
    value = parse_duration(given);
    if (value >= lowest && value <= longest_duration) return;
    throw BadInput(fmt::format("'{}' is out of range; use {} to {}", given, format_duration(lowest),
                               format_duration(longest_duration)));
  };
  return scalar(parse, [&value] { return format_duration(value); }, {{"$ref", "#/definitions/duration"}});
}

Codec error_number(int& value) {
  return scalar(
      [&value](const std::string& given) { value = same_word(given, "none") ? 0 : parse_errno(given); },
      [&value] { return value == 0 ? "none" : errno_name(value); },
      {{"type", "string"}, {"examples", {"EIO", "ECONNRESET", "none"}}});
}

Codec version(int own) {
  const auto parse = [own](const std::string& given) {
    const std::uint64_t number =
        parse_unsigned(given.ends_with(".0") ? given.substr(0, given.size() - 2) : given);
    if (number == static_cast<std::uint64_t>(own)) return;
    throw BadInput(number == 0
                       ? fmt::format("there is no version 0; write 'version: {}'", own)
                       : fmt::format("this file has format version {}, and this verbstorm reads version {}; "
                                     "install a newer verbstorm",
                                     number, own));
  };
  return scalar(parse, [own] { return std::to_string(own); }, {{"const", own}});
}

std::uint64_t parse_unsigned(std::string_view text, std::uint64_t highest) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const std::string_view digits = trim(text).substr(hexadecimal ? 2 : 0);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, hexadecimal ? 16 : 10);
  if (error == std::errc{} && end == digits.end() && value <= highest) return value;
  throw BadInput(
      fmt::format("'{}' will not do; use a whole number from 0 to {}", text.substr(0, 60), highest));
}

Codec in_block(Codec codec) {
  codec.write = [write = std::move(codec.write)] {
    Node node = write();
    node.block = true;
    return node;
  };
  return codec;
}

Codec checked(Codec codec, std::function<void()> check) {
  codec.read = [read = std::move(codec.read), check = std::move(check)](const Node& node) {
    read(node);
    blame(node, check);
  };
  return codec;
}

void read_keys(const Node& node, const Keys& keys, std::string_view shorthand) {
  std::vector<std::string_view> names;
  for (const Key& key : keys) names.push_back(key.name);
  if (node.kind == Node::Kind::scalar && !shorthand.empty()) {
    Node longhand{.position = node.position};
    longhand.add(shorthand, node);
    read_keys(longhand, keys);
    return;
  }
  if (node.kind == Node::Kind::scalar || node.kind == Node::Kind::list) {
    throw InputError(node.position, keys.empty()
                                        ? "nothing belongs here; remove it"
                                        : fmt::format("keys belong here; write {{{}: ...}}", names[0]));
  }
  std::vector<const Node*> given(keys.size());
  for (std::size_t at = 0; at < node.items.size(); at += 2) {
    const Node& name = node.items[at];
    const Node*& slot = given[choose(name, names, "key")];
    if (slot != nullptr) {
      throw InputError(name.position, fmt::format("'{}' was already given on line {}; remove one of the two",
                                                  name.text, slot->position.line));
    }
    slot = &name;
  }
  for (std::size_t at = 0; at < keys.size(); ++at) {
    if (given[at] != nullptr) {
      read_value(keys[at], given[at][0], given[at][1]);
    } else if (keys[at].required) {
      throw InputError(node.position, fmt::format("the key '{}' is missing; add it", keys[at].name));
    }
  }
}

Node write_keys(const Keys& keys, const Keys& defaults) {
  Node map{.kind = Node::Kind::map};
  for (std::size_t at = 0; at < keys.size(); ++at) {
    Node value = keys[at].codec.write();
    if (keys[at].required || !equal(value, defaults[at].codec.write()))
      map.add(keys[at].name, std::move(value));
  }
  return map;
}

Schema schema_of(const Keys& keys, std::string_view shorthand) {
  Schema schema{
      {"type", {"object", "null"}}, {"additionalProperties", false}, {"properties", Schema::object()}};
  if (!shorthand.empty()) schema["type"].push_back("integer");
  for (const Key& key : keys) {
    Schema& property = schema["properties"][std::string(key.name)] = {{"description", key.help}};
    property.update(key.codec.schema());
    if (key.required) schema["required"].push_back(key.name);
  }
  return schema;
}

void require_list(const Node& node, std::size_t most) {
  if (node.kind == Node::Kind::scalar || node.kind == Node::Kind::map) {
    throw InputError(node.position, "a list belongs here; begin each item with '- '");
  }
  if (node.items.size() > most) {
    throw InputError(node.items[most].position,
                     fmt::format("more than {} items in this list; use fewer", most));
  }
}

}  // namespace verbstorm::input
