#include "sim/targets/rtrs/peer/rules.hpp"

#include <bit>

namespace verbstorm::scenario::peer {
namespace {

using enum Due::Verdict;

constexpr std::uint32_t magic = 0x1BBD;
constexpr std::uint32_t version = 0x0200;
constexpr std::uint32_t connection_message_size = 56;
constexpr unsigned immediate_bits = 28;
constexpr std::uint16_t write_type = 2;
constexpr std::uint16_t read_type = 3;
constexpr std::uint16_t rkey_response_type = 4;

unsigned bits_for(std::uint64_t count) {
  return count == 0 ? 0 : static_cast<unsigned>(std::bit_width(count - 1));
}

// InfiniBand pads private data with zeros, so there only the loss of the version is sure to show.
std::string_view flaw_of_greeting(const Cue& cue, bool iwarp, std::uint32_t end_of_version) {
  if (cue.value(Field::size, connection_message_size) < (iwarp ? connection_message_size : end_of_version))
    return "is cut short";
  if (cue.value(Field::magic, magic) != magic) return "has another magic number";
  return cue.value(Field::version, version) >> 8 != version >> 8 ? "has another major version" : "";
}

std::string_view flaw_of_header(const RequestFields& fields, Terms terms) {
  if (fields.position + fields.header_size() > terms.chunk_size)
    return "has a header that passes the end of its chunk";
  if (fields.header_length > fields.position) return "has a user header that begins before its chunk";
  if (fields.write || fields.descriptors == 0) return {};
  if (fields.descriptors > 1) return "has several descriptors";
  const bool fits =
      fields.descriptor_length != 0 && fields.descriptor_length == fields.position - fields.header_length;
  return fits ? "" : "has a buffer of another length than its data";
}

}  // namespace

// A write uses the first chunk and a read the last, so that in the first round neither needs a new key.
RequestFields::RequestFields(const Cue& cue, Terms terms, std::optional<std::uint32_t> usual_sequence)
    : write(cue.message == Message::write),
      home(write ? 0 : terms.queue_depth - 1),
      position(cue.value(Field::position, usual_position)),
      type(cue.value16(Field::type, write ? write_type : read_type)),
      header_length(cue.value16(Field::header_length, position - std::min(position, data_size))),
      flags(cue.value16(Field::flags, 0)),
      descriptors(cue.value16(Field::descriptors, 1)),
      descriptor_length(cue.value(Field::descriptor_length, std::min(position, data_size))) {
  const unsigned offset_bits = immediate_bits - bits_for(terms.queue_depth);
  offset = cue.value(Field::offset, position) & ((1U << offset_bits) - 1);
  const std::uint32_t payload =
      (cue.value(Field::chunk, home) << offset_bits | offset) & ((1U << immediate_bits) - 1);
  chunk = payload >> offset_bits;
  immediate = cue.retyped(payload);
  if (usual_sequence) sequence = cue.value(Field::sequence, *usual_sequence);
}

std::uint32_t RequestFields::header_size() const {
  return (write ? 4 : descriptors == 0 ? 8 : 24) + (sequence ? 8 : 0);
}

// Bit 0 of the field turns the first extension away from what the device needs.
std::uint32_t extensions_of(const Cue& cue, bool iwarp) {
  return cue.value(Field::extensions, 0) ^ (iwarp ? 1 : 0);
}

Due ServerRules::connect(const Cue& cue, bool iwarp) {
  if (const std::string_view flaw = flaw_of_greeting(cue, iwarp, 6); !flaw.empty()) return {refuse, flaw};
  if (cue.value(Field::size, connection_message_size) < connection_message_size) return {either};
  const std::uint16_t cid = cue.value16(Field::cid, static_cast<std::size_t>(cue.nth - 1));
  const std::uint16_t connections = cue.value16(Field::connections, usual_connections);
  std::uint32_t extensions = extensions_of(cue, iwarp);
  if ((extensions & 2) == 0) extensions &= 1;  // Epochs need sequence numbers.
  if (connections > 4096) return {refuse, "asks for more than 4096 connections"};
  if (cid >= connections) return {refuse, "has a cid beyond its count of connections"};
  if (((extensions & 1) != 0) != iwarp)
    return iwarp ? Due{refuse, "needs immediate data on iWARP"} : Due{either};
  if (cids_.empty()) {
    if (cue.value(Field::first, 1) == 0) return {refuse, "joins a session that does not exist"};
    connections_ = connections;
    extensions_ = extensions;
    path_ = cue.value(Field::path, 0);
  }
  if (cue.value(Field::path, 0) != path_)
    return {refuse_in_this_state, "makes a second path between the same addresses"};
  if (greeted_ || connections != connections_ || extensions != extensions_ ||
      std::ranges::count(cids_, cid) > 0)
    return {refuse_in_this_state, "does not fit its path"};
  cids_.push_back(cid);
  return {};
}

Due ServerRules::info_request(const Cue& cue) {
  if (cids_.empty() || cids_.front() != 0) return {either};
  const std::uint32_t length = cue.value(Field::name_length, 16);
  const std::uint32_t first = cue.value(Field::character, 'A');
  if (cue.value(Field::size, 272) < 272) return {refuse, "is cut short"};
  if (cue.value(Field::type, 0) != 0) return {refuse, "has another type"};
  if (length == 0 || length == 255 || first == 0 || first == '/' || first == '.')
    return {refuse, "has a name that is not allowed"};
  if (cids_.size() < connections_) return {refuse, "comes before every connection"};
  greeted_ = true;
  return {length < 8 ? either : accept};  // An earlier client may still have so short a name.
}

Due ServerRules::request(const Cue& cue, const RequestFields& fields, Terms terms, bool stale) {
  if (!greeted_) return {refuse, "comes before the handshake"};
  if (fields.immediate >> immediate_bits != 0) return {refuse, "has an immediate of another type"};
  if (fields.chunk >= terms.queue_depth) return {refuse, "names no chunk"};
  if (fields.offset + 4 > terms.chunk_size) return {refuse, "has an offset beyond its chunk"};
  if (cue.sets(Field::key) || cue.is(Mutation::How::rewrite) || fields.chunk != fields.home ||
      fields.offset != fields.position)
    return {either};
  if (stale) return {refuse, "uses a key that has been revoked"};
  if (fields.type != write_type && fields.type != read_type) return {refuse, "has an unknown type"};
  if (fields.write != (fields.type == write_type)) return {either};
  if (const std::string_view flaw = flaw_of_header(fields, terms); !flaw.empty()) return {refuse, flaw};
  if (fields.sequence && std::exchange(sequences_[fields.chunk], *fields.sequence) > *fields.sequence)
    return {refuse, "has an older sequence number than its chunk's last"};
  // The script has neither a window to invalidate nor room for more.
  return {!fields.write &&
                  ((fields.flags & 1) != 0 || fields.descriptor_length > 2 * RequestFields::data_size)
              ? either
              : accept};
}

Due ServerRules::heartbeat(const Cue& cue) const {
  return {greeted_ && !cue.sets(Field::immediate_type) ? accept : either};
}

std::string_view flaw_of_accept(const Cue& cue, Terms terms, std::uint32_t max_io_size, bool iwarp) {
  if (const std::string_view flaw = flaw_of_greeting(cue, iwarp, 4); !flaw.empty()) return flaw;
  if (cue.value(Field::size, connection_message_size) < 16) return {};  // The terms are then not these.
  const bool whole = cue.value(Field::size, connection_message_size) >= connection_message_size;
  if (whole && ((extensions_of(cue, iwarp) & 1) != 0) != iwarp)
    return "does not agree on how to send immediates";
  if (terms.queue_depth == 0) return "has a queue depth of 0";
  if (max_io_size == 0 || terms.chunk_size - max_io_size < 32)
    return "leaves no room for data, or for a header";
  return bits_for(terms.queue_depth) + bits_for(terms.chunk_size) > immediate_bits
             ? "has more chunks than an immediate can address"
             : "";
}

std::string_view flaw_of_new_key(const Cue& cue, std::uint32_t chunk) {
  if (cue.value(Field::size, 8) < 8) return "is cut short";
  if (cue.value(Field::type, rkey_response_type) != rkey_response_type) return "has another type";
  return cue.value(Field::key_chunk, chunk) != chunk ? "has the key of another chunk" : "";
}

std::string_view flaw_of_info_response(const Cue& cue, Terms terms) {
  const std::uint32_t count = cue.value(Field::descriptors, 1);
  if (cue.value(Field::type, 1) != 1) return "has another type";
  if (count == 0 || terms.queue_depth % count != 0)
    return "has a count of descriptors that does not divide the queue depth";
  if (cue.value(Field::size, UINT32_MAX) < 8 + 16 * count) return "is cut short";
  const std::uint64_t share = terms.queue_depth / count * terms.chunk_size;
  return cue.value(Field::descriptor_length, share) != share ? "describes more or less than the chunks" : "";
}

}  // namespace verbstorm::scenario::peer
