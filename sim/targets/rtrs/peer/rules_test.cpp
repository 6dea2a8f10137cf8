#include "sim/targets/rtrs/peer/rules.hpp"

#include <gtest/gtest.h>

namespace verbstorm::scenario::peer {
namespace {

using enum Due::Verdict;
constexpr Terms terms{4, 8192};

std::vector<Mutation> with(Message message, Field field, std::uint32_t value, int nth = 1) {
  return {{Mutation::How::set, message, nth, field, value}};
}

// To the first message that is not bound to be accepted.
Due::Verdict due_to(const std::vector<Mutation>& mutations) {
  ServerRules rules;
  const Cue read{&mutations, Message::read};
  for (const Due due : {rules.connect({&mutations, Message::connect, 1}, false),
                        rules.connect({&mutations, Message::connect, 2}, false),
                        rules.info_request({&mutations, Message::info_request}),
                        rules.request(read, {read, terms, {}}, terms, false)}) {
    if (due.verdict != accept) return due.verdict;
  }
  return accept;
}

TEST(ProtocolRules, DrawEachLineWhereTheProtocolDoes) {
  EXPECT_EQ(due_to({}), accept);
  const std::tuple<Message, Field, std::uint32_t, std::uint32_t> lines[] = {
      {Message::connect, Field::version, 0x2ff, 0x300},
      {Message::info_request, Field::name_length, 254, 255},
      {Message::info_request, Field::character, '-', '.'},
      {Message::read, Field::position, 8168, 8169},
      {Message::read, Field::descriptors, 0, 2},
      {Message::read, Field::descriptor_length, 64, 65}};
  for (const auto& [message, field, inside, outside] : lines) {
    EXPECT_EQ(due_to(with(message, field, inside)), accept) << name(field);
    EXPECT_EQ(due_to(with(message, field, outside)), refuse) << name(field);
  }
  EXPECT_EQ(due_to(with(Message::connect, Field::cid, 0, 2)), refuse_in_this_state);
  EXPECT_EQ(due_to(with(Message::read, Field::key, 7)), either);
}

TEST(ProtocolRules, KnowAFlawedAnswer) {
  const std::vector<Mutation> none;
  EXPECT_EQ(flaw_of_accept({&none, Message::accept}, terms, 8160, false), "");
  EXPECT_NE(flaw_of_accept({&none, Message::accept}, terms, 8161, false), "");
  EXPECT_NE(flaw_of_accept({&none, Message::accept}, {32769, 8192}, 4096, false), "");
  EXPECT_EQ(flaw_of_new_key({&none, Message::response}, 1), "");
  for (const Field field : {Field::size, Field::type, Field::key_chunk}) {
    const std::vector<Mutation> changed = with(Message::response, field, 7);
    EXPECT_NE(flaw_of_new_key({&changed, Message::response}, 1), "") << name(field);
  }
  for (const std::uint32_t size : {55U, 56U}) {
    std::vector<Mutation> extended = with(Message::accept, Field::extensions, 1);
    extended.push_back(with(Message::accept, Field::size, size).front());
    EXPECT_EQ(flaw_of_accept({&extended, Message::accept}, terms, 8160, false).empty(), size == 55) << size;
  }
  for (const std::uint32_t count : {1U, 2U, 3U, 4U, 5U}) {
    const std::vector<Mutation> counted = with(Message::info_response, Field::descriptors, count);
    EXPECT_EQ(flaw_of_info_response({&counted, Message::info_response}, terms).empty(), 4 % count == 0)
        << count;
  }
}

}  // namespace
}  // namespace verbstorm::scenario::peer
