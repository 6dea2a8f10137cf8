#include <fmt/format.h>

#include <algorithm>

#include "sim/targets/rtrs/format/grammar.hpp"

namespace verbstorm::scenario::format {
namespace {

constexpr std::string_view hows[] = {"omit", "repeat", "late", "set", "rewrite"};

// "info_request" for each message, or "write.chunk" for each field.
struct Target {
  std::string text;
  Message message;
  Field field = Field::none;
  std::uint32_t highest = 0;
};

std::string target_text(Message message, Field field) {
  return field == Field::none ? std::string(name(message)) : fmt::format("{}.{}", name(message), name(field));
}

std::vector<Target> targets(Mutation::How how) {
  std::vector<Target> all;
  for (const PeerField& entry : peer_fields()) {
    if (how == Mutation::How::rewrite && !entry.can_be_rewritten()) continue;
    if (Mutation{how}.has_field()) {
      all.push_back({target_text(entry.message, entry.field), entry.message, entry.field, entry.highest});
    } else if (all.empty() || all.back().message != entry.message) {
      all.push_back({target_text(entry.message, Field::none), entry.message});
    }
  }
  return all;
}

std::vector<std::string_view> texts(const std::vector<Target>& all) {
  std::vector<std::string_view> result;
  for (const Target& target : all) result.emplace_back(target.text);
  return result;
}

struct Reading {
  Side role = Side::none;  // None takes the messages of either side.
  int verbs = 0;
  std::uint32_t highest = 0;
};

Codec verb(Mutation& mutation, Mutation::How how, Reading& reading) {
  const auto read = [&mutation, how, &reading](const Node& node) {
    const std::vector<Target> all = targets(how);
    const Target& target = all[choose(node, texts(all), Mutation{how}.has_field() ? "field" : "message")];
    if (reading.role != Side::none && sender(target.message) != reading.role) {
      throw InputError(node.position, fmt::format("only a {0} sends '{1}'; use scripted_{0}",
                                                  name(sender(target.message)), name(target.message)));
    }
    mutation.how = how;
    mutation.message = target.message;
    mutation.field = target.field;
    reading.highest = target.highest;
    ++reading.verbs;
  };
  return {read, nullptr, [how] { return schema_of(texts(targets(how))); }};
}

Keys mutation_keys(Mutation& mutation, Reading& reading) {
  const auto parse_value = [&](const std::string& given) {
    if (!mutation.has_field()) throw BadInput("'to' goes with 'set' and 'rewrite'; remove it");
    mutation.value = static_cast<std::uint32_t>(parse_unsigned(given, reading.highest));
  };
  return {
      {hows[0], verb(mutation, Mutation::How::omit, reading), "Leave this message out"},
      {hows[1], verb(mutation, Mutation::How::repeat, reading), "Send this message twice"},
      {hows[2], verb(mutation, Mutation::How::late, reading),
       "Send this message after the one that follows it"},
      {hows[3], verb(mutation, Mutation::How::set, reading), "Give this field another value"},
      {hows[4], verb(mutation, Mutation::How::rewrite, reading),
       "Change this field after the request has gone"},
      {"to", scalar(parse_value, nullptr, {{"type", "integer"}, {"minimum", 0}}), "The field's value"},
      {"nth", integer(mutation.nth, 1, 1'000'000), "Which message of this kind, from 1"},
  };
}

void read_mutation(const Node& node, Mutation& mutation, Side role) {
  Reading reading{role};
  read_keys(node, mutation_keys(mutation, reading));
  if (reading.verbs != 1)
    throw InputError(node.position, "a twist does one thing; give one of omit, repeat, late, set, rewrite");
  if (mutation.has_field() && find_value(node, "to") == nullptr) {
    throw InputError(node.position, fmt::format("'{}' needs a value; add 'to'",
                                                hows[static_cast<std::size_t>(mutation.how)]));
  }
}

Node write_mutation(const Mutation& mutation) {
  const bool sets = mutation.has_field();
  Node map;
  map.add(hows[static_cast<std::size_t>(mutation.how)],
          Node::scalar(target_text(mutation.message, sets ? mutation.field : Field::none)));
  if (sets) map.add("to", Node::scalar(std::to_string(mutation.value)));
  if (mutation.nth != 1) map.add("nth", Node::scalar(std::to_string(mutation.nth)));
  return map;
}

}  // namespace

Codec mutation_codec(Mutation& mutation, Side role) {
  return {[&mutation, role](const Node& node) { read_mutation(node, mutation, role); },
          [&mutation] { return write_mutation(mutation); },
          [&mutation] {
            Reading reading;
            return schema_of(mutation_keys(mutation, reading));
          }};
}

}  // namespace verbstorm::scenario::format
