#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <cctype>

#include "sim/input/document.hpp"

namespace verbstorm::input {
namespace {

bool needs_block(const Node& node) {
  return (node.block && !node.items.empty()) || std::ranges::any_of(node.items, needs_block);
}

void emit(YAML::Emitter& out, const Node& node, bool on_one_line) {
  if (node.kind == Node::Kind::nothing) {
    out << YAML::Null;
  } else if (node.kind == Node::Kind::scalar) {
    // Quotes spare the reader the rules of YAML, and make yaml-cpp escape what cannot be seen.
    const auto harmless = [](unsigned char byte) {
      return std::isalnum(byte) != 0 ||
             std::string_view("_-./+ ").find(static_cast<char>(byte)) != std::string::npos;
    };
    out << (std::ranges::all_of(node.text, harmless) ? YAML::Auto : YAML::DoubleQuoted) << node.text;
  } else {
    const bool is_list = node.kind == Node::Kind::list;
    out << (on_one_line || !needs_block(node) ? YAML::Flow : YAML::Block)
        << (is_list ? YAML::BeginSeq : YAML::BeginMap);
    for (const Node& item : node.items) emit(out, item, on_one_line);
    out << (is_list ? YAML::EndSeq : YAML::EndMap);
  }
}

}  // namespace

void Node::add(std::string_view key, Node value) {
  kind = Kind::map;
  items.push_back(scalar(std::string(key)));
  items.push_back(std::move(value));
}

std::string write_line(const Node& node) {
  YAML::Emitter out;
  emit(out, node, true);
  return out.c_str();
}

std::string write_document(const Node& root) {
  YAML::Emitter out;
  emit(out, root, false);
  return std::string(out.c_str()) + '\n';
}

}  // namespace verbstorm::input
