#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "rtrs/runtime/sync.hpp"
#include "rtrs/wire/handshake.hpp"
#include "sim/targets/rtrs/peer/cue.hpp"
#include "sim/targets/rtrs/peer/peer.hpp"
#include "sim/targets/rtrs/peer/port.hpp"
#include "sim/targets/rtrs/peer/rules.hpp"

namespace verbstorm::scenario::peer {
namespace {

namespace rt = rtrs::rt;
namespace wire = rtrs::wire;
using Outcome = ScriptedPeer::Outcome;

// An outbox holds a read's answer, a rewritten header, a write and a read, each in a part of its own.
constexpr std::size_t part_size = 128;
// Long enough for a request to have been taken in.
constexpr Duration before_rewriting = 200us;

std::vector<Cue> client_script(const std::vector<Mutation>& mutations, int rounds) {
  using enum Message;
  std::vector<Cue> cues{{&mutations, connect, 1}, {&mutations, connect, 2}, {&mutations, info_request}};
  for (int round = 1; round <= rounds; ++round)
    cues.insert(cues.end(), {{&mutations, write, round}, {&mutations, read, round}});
  cues.push_back({&mutations, heartbeat});
  std::erase_if(cues, [](const Cue& cue) { return cue.is(Mutation::How::omit); });
  for (std::size_t at = 0; at + 1 < cues.size(); ++at) {
    if (!cues[at].is(Mutation::How::late)) continue;
    std::swap(cues[at], cues[at + 1]);
    ++at;
  }
  return cues;
}

wire::Uuid random_uuid() {
  const std::uint64_t words[] = {rt::runtime().random(), rt::runtime().random()};
  return std::bit_cast<wire::Uuid>(words);
}

class ScriptedClient {
 public:
  ScriptedClient(const Script& script, int path, Duration patience)
      : script_(script),
        source_(socket_address(script.network.address({path, Side::client}), 0)),
        destination_(socket_address(script.network.address({path, Side::server}), script.port)),
        patience_(patience) {}

  Conversation run(int rounds) {
    if (port_.open() != 0) return {Outcome::ignored};
    for (const Cue& cue : client_script(script_.mutations, rounds)) {
      // An earlier request may still be on its way, and its part of the outbox is needed for that.
      if (cue.nth > 1 && cue.message != Message::connect && !judging_) continue;
      const int copies = cue.is(Mutation::How::repeat) ? 2 : 1;
      for (int copy = 0; copy < copies && !over(); ++copy)
        cue.message == Message::connect ? connect(cue) : speak(cue, copy > 0);
      // Copies go back to back, but each is owed an answer.
      for (int copy = 0; copy < copies && cue.message != Message::connect && !over(); ++copy)
        judge(cue, await_answer(cue));
    }
    return {outcome_, complaint_kind_, complaint_};
  }

 private:
  [[nodiscard]] bool over() const { return outcome_ == Outcome::rejected || outcome_ == Outcome::dropped; }

  // The rules know the server's state only for as long as all was bound to be accepted, and was.
  void judge(const Cue& cue, bool accepted) {
    using enum Due::Verdict;
    if (!judging_) return;
    judging_ = accepted && due_.verdict == accept;
    if (due_.verdict == either || accepted == (due_.verdict == accept)) return;
    const std::string message =
        accepted ? fmt::format("the server went along with a scripted client's {} that {}", name(cue.message),
                               due_.flaw)
                 : fmt::format("the server did not answer a scripted client's {}, which was sound",
                               name(cue.message));
    if (due_.verdict == refuse) return script_.missed_refusal(message);
    complaint_kind_ = accepted ? "missed-refusal" : "needless-refusal";
    complaint_ = message;
  }

  // Whatever else arrives is dealt with on the way. Nothing at the deadline, or if the conversation is over.
  template <typename Wanted>
  std::optional<Arrival> await(Wanted wanted) {
    const Time deadline = rt::now() + patience_;
    while (std::optional<Arrival> arrival = port_.next(deadline)) {
      if (!arrival->connection->broken && wanted(*arrival)) return arrival;
      if (arrival->event || arrival->connection->broken) {
        outcome_ = connecting_ != nullptr && arrival->connection == connecting_ ? Outcome::rejected
                                                                                : Outcome::dropped;
        return std::nullopt;
      }
      if (arrival->immediate == wire::immediate(wire::ImmediateType::heartbeat)) {
        arrival->connection->write(wire::immediate(wire::ImmediateType::heartbeat_ack));
      }
    }
    outcome_ = Outcome::ignored;
    return std::nullopt;
  }

  void connect(const Cue& cue) {
    connecting_ = port_.add();
    due_ = {Due::Verdict::either};
    const bool joined = connecting_ != nullptr && handshake(*connecting_, cue);
    judge(cue, joined);
    if (joined) joined_.push_back(connecting_);
    if (!joined && !over()) outcome_ = Outcome::rejected;
    connecting_ = nullptr;
  }

  bool handshake(Connection& connection, const Cue& cue) {
    const auto event = [&](rdma_cm_event_type type) {
      return await(
          [&](const Arrival& arrival) { return arrival.connection == &connection && arrival.event == type; });
    };
    const auto timeout_ms = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience_).count());
    auto* source = reinterpret_cast<sockaddr*>(&source_);
    auto* destination = reinterpret_cast<sockaddr*>(&destination_);
    if (rdma_resolve_addr(connection.id(), source, destination, timeout_ms) != 0 ||
        !event(RDMA_CM_EVENT_ADDR_RESOLVED) || port_.create_qp(connection, 16) != 0 ||
        rdma_resolve_route(connection.id(), timeout_ms) != 0 || !event(RDMA_CM_EVENT_ROUTE_RESOLVED)) {
      return false;
    }
    const wire::ConnectionMessage message = connection_request(cue, connection.iwarp());
    due_ = rules_.connect(cue, connection.iwarp());
    const wire::Bytes sent = cue.sized(message, message.size());
    rdma_conn_param parameters{.private_data = sent.data(),
                               .private_data_len = static_cast<std::uint8_t>(sent.size()),
                               .retry_count = 7,
                               .rnr_retry_count = 7};
    if (rdma_connect(connection.id(), &parameters) != 0) return false;
    const std::optional<Arrival> accept = event(RDMA_CM_EVENT_ESTABLISHED);
    if (!accept) return false;
    connection.joined = true;
    const auto response = wire::decode_accept(accept->bytes);
    if (!response) return false;
    server_ = *response;
    return connection.start_receiving(
               std::max<std::size_t>(512, wire::info_response_size(server_.queue_depth))) == 0;
  }

  [[nodiscard]] wire::ConnectionMessage connection_request(const Cue& cue, bool iwarp) const {
    wire::Uuid path = path_;
    path[0] ^= static_cast<std::byte>(cue.value(Field::path, 0));
    wire::ConnectionMessage message = wire::encode(wire::ConnectionRequest{
        .magic = cue.value16(Field::magic, wire::protocol_magic),
        .version = cue.value16(Field::version, wire::protocol_version),
        .cid = cue.value16(Field::cid, static_cast<std::size_t>(cue.nth - 1)),
        .connection_count = cue.value16(Field::connections, ServerRules::usual_connections),
        .reconnect_count = 0,
        .path = path,
        .session = session_,
        .first = cue.value(Field::first, 1) != 0});
    message.back() = static_cast<std::byte>(extensions_of(cue, iwarp));
    return message;
  }

  void speak(const Cue& cue, bool again) {
    due_ = {Due::Verdict::either};
    if (joined_.empty()) return;
    if (cue.message == Message::info_request) {
      due_ = rules_.info_request(cue);
      send_info_request(*joined_.front(), cue);
    } else if (cue.message == Message::heartbeat) {
      due_ = rules_.heartbeat(cue);
      joined_.front()->write(cue.retyped(wire::immediate(wire::ImmediateType::heartbeat)));
    } else {
      send_request(*joined_.back(), cue, again);
    }
    if (again) due_ = {Due::Verdict::either};
  }

  // The name fills its field, with no end mark, if it is 255 long.
  void send_info_request(Connection& connection, const Cue& cue) {
    const std::span<std::byte> out = connection.outbox().first(wire::info_request_size);
    std::ranges::fill(out, std::byte{});
    wire::store(out, 0, cue.value16(Field::type, static_cast<std::size_t>(wire::MessageType::info_request)));
    const std::size_t length = std::min<std::size_t>(cue.value(Field::name_length, session_.size()), 255);
    for (std::size_t at = 0; at < length; ++at) {
      out[2 + at] = static_cast<std::byte>('A' + std::to_integer<int>(session_[at % session_.size()]) % 26);
    }
    if (length > 0)
      out[2] = static_cast<std::byte>(cue.value(Field::character, std::to_integer<std::size_t>(out[2])));
    connection.send(cue.sized(out, out.size()));
  }

  void send_request(Connection& connection, const Cue& cue, bool again) {
    const Terms terms{server_.queue_depth, server_.chunk_size()};
    if (!again) ++requests_;
    const auto sequence = rules_.numbers_requests() ? std::optional(requests_) : std::nullopt;
    const RequestFields fields(cue, terms, sequence);
    const bool stale = cue.value(Field::stale_key, 0) != 0 && old_keys_.contains(fields.home);
    due_ = rules_.request(cue, fields, terms, stale);
    if (chunks_.empty()) return connection.write(fields.immediate);

    const wire::Descriptor& chunk = chunks_[fields.home];
    const std::uint32_t key = cue.value(Field::key, stale ? old_keys_.at(fields.home) : chunk.rkey);
    // As much of the header as lies within the chunk.
    const std::size_t position = std::min<std::size_t>(fields.position, terms.chunk_size);
    const auto header = [&](const RequestFields& values, std::size_t part) {
      const std::span<std::byte> out = connection.outbox().subspan(part * part_size, part_size);
      store_header(out, values, connection);
      return out.first(std::min<std::size_t>(values.header_size(), terms.chunk_size - position));
    };
    connection.write(fields.immediate, header(fields, fields.write ? 2 : 3), chunk.address + position, key);
    if (!cue.is(Mutation::How::rewrite)) return;
    rt::runtime().sleep_until(rt::now() + before_rewriting);
    connection.put(header({{cue.mutations, cue.message, cue.nth, true}, terms, sequence}, 1),
                   chunk.address + position, key);
  }

  static void store_header(std::span<std::byte> out, const RequestFields& fields, Connection& connection) {
    wire::store(out, 0, fields.type);
    wire::store(out, 2, fields.header_length);
    if (!fields.write) {
      wire::store(out, 4, fields.flags);
      wire::store(out, 6, fields.descriptors);
    }
    if (!fields.write && fields.descriptors > 0) {
      wire::store_descriptor(out, 8,
                             {reinterpret_cast<std::uintptr_t>(connection.outbox().data()),
                              connection.outbox_key(), fields.descriptor_length});
    }
    if (fields.sequence)
      wire::store<std::uint64_t>(out, fields.header_size() - sizeof(std::uint64_t), *fields.sequence);
  }

  bool await_answer(const Cue& cue) {
    const std::optional<Arrival> answer = await([&](const Arrival& arrival) {
      if (arrival.event) return false;
      if (cue.message == Message::info_request) return arrival.bytes.size() >= wire::info_response_size(1);
      if (!arrival.immediate) return false;
      const wire::ImmediateType type = wire::immediate_type(*arrival.immediate);
      return cue.message == Message::heartbeat ? type == wire::ImmediateType::heartbeat_ack
                                               : type < wire::ImmediateType::heartbeat;
    });
    if (answer && cue.message != Message::heartbeat) learn(cue.message, answer->bytes);
    return answer.has_value();
  }

  void learn(Message question, wire::Bytes answer) {
    if (question == Message::info_request) {
      const auto chunk_size = static_cast<std::uint32_t>(server_.chunk_size());
      if (auto chunks = wire::decode_info_response(answer, server_.queue_depth, chunk_size))
        chunks_ = std::move(*chunks);
    } else if (answer.size() >= wire::rkey_response_size) {
      const auto renewal = wire::decode_rkey_response(answer.last(wire::rkey_response_size));
      if (renewal && renewal->chunk < chunks_.size())
        old_keys_[renewal->chunk] = std::exchange(chunks_[renewal->chunk].rkey, renewal->rkey);
    }
  }

  const Script& script_;
  sockaddr_storage source_;
  sockaddr_storage destination_;
  const Duration patience_;
  const wire::Uuid session_ = random_uuid();
  const wire::Uuid path_ = random_uuid();
  Port port_;
  Connection* connecting_ = nullptr;
  std::vector<Connection*> joined_;
  wire::ConnectionResponse server_;
  std::vector<wire::Descriptor> chunks_;
  std::map<std::uint32_t, std::uint32_t> old_keys_;  // By chunk.
  std::uint32_t requests_ = 0;
  Outcome outcome_ = Outcome::served;

  ServerRules rules_;
  Due due_;  // To the message that is out.
  bool judging_ = true;
  std::string_view complaint_kind_;
  std::string complaint_;
};

}  // namespace

Conversation run_client(const Script& script, int path, int rounds, Duration patience) {
  const rt::LabelScope label({});
  return ScriptedClient(script, path, patience).run(rounds);
}

}  // namespace verbstorm::scenario::peer
