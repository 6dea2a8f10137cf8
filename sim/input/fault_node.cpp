#include "sim/input/fault_node.hpp"

#include <fmt/core.h>

namespace verbstorm::input {
namespace {

struct Flattened {
  faults::Fields fields;
  std::vector<std::pair<const Node*, const Node*>> nodes;  // The key and value of each field.
};

void flatten(const Node& map, const std::string& prefix, Flattened& flat) {
  for (std::size_t at = 0; at < map.items.size(); at += 2) {
    const Node& key = map.items[at];
    const Node& value = map.items[at + 1];
    if (value.kind == Node::Kind::map && !value.items.empty()) {
      flatten(value, prefix + key.text + ".", flat);
    } else if (value.kind == Node::Kind::scalar) {
      flat.fields.emplace_back(prefix + key.text, value.text);
      flat.nodes.emplace_back(&key, &value);
    } else {
      throw InputError(key.position,
                       fmt::format("'{}' needs one value; write 'key: value', with a space", key.text));
    }
  }
}

// The last, so that a repeated key is blamed on its repeat.
Position position_of(const Flattened& flat, std::string_view key, Position otherwise) {
  for (std::size_t at = flat.fields.size(); at-- > 0;) {
    if (same_word(flat.fields[at].first, key)) return flat.nodes[at].first->position;
  }
  return otherwise;
}

}  // namespace

faults::Fault read_fault(const Node& node, const std::function<void(const faults::Fault&)>& check) {
  if (node.kind != Node::Kind::map && node.kind != Node::Kind::scalar) {
    throw InputError(node.position, "a fault belongs here; write {at: ibv_create_cq, fail: ENOMEM}");
  }
  Flattened flat;
  flatten(node, "", flat);
  try {
    faults::Fault fault =
        node.kind == Node::Kind::map ? faults::parse_fault(flat.fields) : faults::parse_fault(node.text);
    check(fault);
    return fault;
  } catch (const faults::BadFault& error) {
    throw InputError(position_of(flat, error.key(), node.position), error.what());
  }
}

}  // namespace verbstorm::input
