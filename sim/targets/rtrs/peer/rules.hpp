#pragma once

#include <map>
#include <optional>

#include "sim/targets/rtrs/peer/cue.hpp"

// The protocol's rules, as the judge of how a scripted peer is treated. They are written from the protocol's
// description, and use none of the stack's decoders.
namespace verbstorm::scenario::peer {

struct Due {
  // `refuse_in_this_state` holds only if the other side has not given the path up meanwhile.
  enum class Verdict : std::uint8_t { accept, refuse, refuse_in_this_state, either };
  Verdict verdict = Verdict::accept;
  std::string_view flaw;
};

// What a server has announced.
struct Terms {
  std::uint32_t queue_depth = 0;
  std::uint64_t chunk_size = 0;
  bool operator==(const Terms&) const = default;
};

// A request as it goes out.
struct RequestFields {
  static constexpr std::uint32_t data_size = 64;
  static constexpr std::uint32_t usual_position = data_size + 8;

  RequestFields(const Cue& cue, Terms terms, std::optional<std::uint32_t> usual_sequence);
  [[nodiscard]] std::uint32_t header_size() const;

  bool write;
  std::uint32_t home;      // The chunk that it is written to.
  std::uint32_t position;  // Of its header there.
  std::uint32_t chunk;     // These two are what the immediate says.
  std::uint32_t offset;
  std::uint32_t immediate;
  std::uint16_t type;
  std::uint16_t header_length;
  std::uint16_t flags;
  std::uint16_t descriptors;
  std::uint32_t descriptor_length;
  std::optional<std::uint32_t> sequence;
};

std::uint32_t extensions_of(const Cue& cue, bool iwarp);

// Follows one client's conversation, in which everything so far has been accepted.
class ServerRules {
 public:
  static constexpr std::uint16_t usual_connections = 2;

  Due connect(const Cue& cue, bool iwarp);
  Due info_request(const Cue& cue);
  // `stale` says that the key in use has been renewed.
  Due request(const Cue& cue, const RequestFields& fields, Terms terms, bool stale);
  [[nodiscard]] Due heartbeat(const Cue& cue) const;

  [[nodiscard]] bool numbers_requests() const { return (extensions_ & 2) != 0; }

 private:
  std::vector<std::uint16_t> cids_;
  std::uint16_t connections_ = 0;
  std::uint32_t extensions_ = 0;
  std::uint32_t path_ = 0;
  bool greeted_ = false;
  std::map<std::uint32_t, std::uint32_t> sequences_;  // By chunk.
};

// What is wrong with a server's answer, or nothing. A client must give up an attempt that has had a flawed
// one.
std::string_view flaw_of_accept(const Cue& cue, Terms terms, std::uint32_t max_io_size, bool iwarp);
std::string_view flaw_of_new_key(const Cue& cue, std::uint32_t chunk);
std::string_view flaw_of_info_response(const Cue& cue, Terms terms);

}  // namespace verbstorm::scenario::peer
