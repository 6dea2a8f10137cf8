#pragma once

#include <algorithm>

#include "rtrs/wire/bytes.hpp"
#include "sim/targets/rtrs/peer_script.hpp"

namespace verbstorm::scenario::peer {

// One message of a conversation, and what the mutations do to it.
struct Cue {
  const std::vector<Mutation>* mutations = nullptr;
  Message message{};
  int nth = 1;
  bool rewritten = false;  // The fields have their second values.

  [[nodiscard]] bool is(Mutation::How how) const {
    return std::ranges::any_of(
        *mutations, [&](const Mutation& mutation) { return concerns(mutation) && mutation.how == how; });
  }

  [[nodiscard]] bool sets(Field field) const { return find(Mutation::How::set, field) != nullptr; }
  [[nodiscard]] std::uint32_t value(Field field, std::size_t ordinary) const {
    const Mutation* mutation = rewritten ? find(Mutation::How::rewrite, field) : nullptr;
    if (mutation == nullptr) mutation = find(Mutation::How::set, field);
    return mutation != nullptr ? mutation->value : static_cast<std::uint32_t>(ordinary);
  }
  [[nodiscard]] std::uint16_t value16(Field field, std::size_t ordinary) const {
    return static_cast<std::uint16_t>(value(field, ordinary));
  }

  // A message may be cut short, or padded as far as there is room.
  [[nodiscard]] rtrs::wire::Bytes sized(rtrs::wire::Bytes room, std::size_t ordinary) const {
    return room.first(std::min<std::size_t>(value(Field::size, ordinary), room.size()));
  }

  [[nodiscard]] std::uint32_t retyped(std::uint32_t immediate) const {
    constexpr int type_shift = 28;
    return value(Field::immediate_type, immediate >> type_shift) << type_shift |
           (immediate & ((1U << type_shift) - 1));
  }

 private:
  [[nodiscard]] const Mutation* find(Mutation::How how, Field field) const {
    const auto found = std::ranges::find_if(*mutations, [&](const Mutation& mutation) {
      return concerns(mutation) && mutation.how == how && mutation.field == field;
    });
    return found != mutations->end() ? &*found : nullptr;
  }
  [[nodiscard]] bool concerns(const Mutation& mutation) const {
    return mutation.message == message && mutation.nth == nth;
  }
};

}  // namespace verbstorm::scenario::peer
