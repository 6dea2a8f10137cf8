#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "sim/core/units.hpp"
#include "sim/input/document.hpp"

namespace verbstorm::input {
namespace {

bool can_stand_plain(std::string_view text) {
  const auto harmless = [](unsigned char byte) {
    return std::isalnum(byte) != 0 ||
           std::string_view("_-./+ ").find(static_cast<char>(byte)) != std::string::npos;
  };
  return !text.empty() && std::ranges::all_of(text, harmless) && text.front() != ' ' && text.back() != ' ' &&
         text != "-" && !text.starts_with("- ") && !equal_ignoring_case(text, "null");
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"' || byte == '\\') {
      result += {'\\', byte};
    } else if (byte == '\n') {
      result += "\\n";
    } else if (static_cast<unsigned char>(byte) < ' ' || byte == '\x7F') {
      result += fmt::format("\\x{:02X}", static_cast<int>(byte));
    } else if (text.substr(at, 2) == "\xC2\xA0") {
      result += "\\u00A0";
      ++at;
    } else {
      result += byte;
    }
  }
  return result + '"';
}

bool needs_block(const Node& node) {
  return (node.block && !node.items.empty()) || std::ranges::any_of(node.items, needs_block);
}

// The first line has been indented already.
void write_block(const Node& node, std::size_t indent, std::string& out) {
  if (!needs_block(node)) {
    out += write_line(node) + '\n';
    return;
  }
  const bool is_list = node.kind == Node::Kind::list;
  for (std::size_t at = 0; at < node.items.size(); at += is_list ? 1 : 2) {
    if (at > 0) out.append(indent, ' ');
    if (is_list) {
      out += "- ";
      write_block(node.items[at], indent + 2, out);
      continue;
    }
    const Node& value = node.items[at + 1];
    out += node.items[at].text + (needs_block(value) ? ":\n" + std::string(indent + 2, ' ') : ": ");
    write_block(value, indent + 2, out);
  }
}

}  // namespace

void Node::add(std::string_view key, Node value) {
  kind = Kind::map;
  items.push_back(scalar(std::string(key)));
  items.push_back(std::move(value));
}

std::string write_line(const Node& node) {
  if (node.kind == Node::Kind::nothing) return "null";
  if (node.kind == Node::Kind::scalar) return can_stand_plain(node.text) ? node.text : in_quotes(node.text);
  const bool is_list = node.kind == Node::Kind::list;
  std::string out = is_list ? "[" : "{";
  for (std::size_t at = 0; at < node.items.size(); ++at) {
    if (at > 0) out += is_list || at % 2 == 0 ? ", " : ": ";
    out += write_line(node.items[at]);
  }
  return out + (is_list ? "]" : "}");
}

std::string write_document(const Node& root) {
  std::string out;
  write_block(root, 0, out);
  return out;
}

}  // namespace verbstorm::input
