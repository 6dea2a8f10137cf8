#include <algorithm>
#include <cstring>

#include "rtrs/runtime/sync.hpp"
#include "rtrs/wire/handshake.hpp"
#include "sim/targets/rtrs/peer/cue.hpp"
#include "sim/targets/rtrs/peer/peer.hpp"
#include "sim/targets/rtrs/peer/port.hpp"

namespace verbstorm::scenario::peer {
namespace {

namespace rt = rtrs::rt;
namespace wire = rtrs::wire;
using Outcome = ScriptedPeer::Outcome;

constexpr std::size_t connection_count = 2;
constexpr std::uint32_t data_size = 64;
constexpr std::uint16_t user_header_size = 8;

std::vector<Cue> client_script(const std::vector<Mutation>& mutations) {
  using enum Message;
  std::vector<Cue> cues{{&mutations, connect, 1}, {&mutations, connect, 2}, {&mutations, info_request},
                        {&mutations, write},      {&mutations, read},       {&mutations, heartbeat}};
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
  ScriptedClient(Network& network, int path, Duration patience)
      : source_(socket_address(network.address({path, Side::client}), 0)),
        destination_(socket_address(network.address({path, Side::server}), server_port)),
        patience_(patience) {}

  Outcome run(const std::vector<Mutation>& mutations) {
    if (port_.open() != 0) return Outcome::ignored;
    for (const Cue& cue : client_script(mutations)) {
      const int copies = cue.is(Mutation::How::repeat) ? 2 : 1;
      for (int copy = 0; copy < copies && !over(); ++copy) {
        if (cue.message == Message::connect)
          connect(cue);
        else
          speak(cue);
      }
      // Copies go back to back, but each is owed an answer.
      for (int copy = 0; copy < copies && cue.message != Message::connect && !over(); ++copy)
        await_answer(cue);
    }
    return outcome_;
  }

 private:
  [[nodiscard]] bool over() const { return outcome_ == Outcome::rejected || outcome_ == Outcome::dropped; }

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
    const bool joined = connecting_ != nullptr && handshake(*connecting_, cue);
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
    return wire::encode(
        wire::ConnectionRequest{.magic = cue.value16(Field::magic, wire::protocol_magic),
                                .version = cue.value16(Field::version, wire::protocol_version),
                                .cid = cue.value16(Field::cid, static_cast<std::size_t>(cue.nth - 1)),
                                .connection_count = cue.value16(Field::connections, connection_count),
                                .reconnect_count = 1,
                                .path = path_,
                                .session = session_,
                                .first = cue.value(Field::first, 1) != 0,
                                .extensions = {.sent_immediates = iwarp}});
  }

  void speak(const Cue& cue) {
    if (joined_.empty()) return;
    if (cue.message == Message::info_request) {
      send_info_request(*joined_.front(), cue);
    } else if (cue.message == Message::heartbeat) {
      joined_.front()->write(cue.retyped(wire::immediate(wire::ImmediateType::heartbeat)));
    } else {
      send_request(*joined_.back(), cue);
    }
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
    connection.send(cue.sized(out, out.size()));
  }

  // A write uses the first chunk and a read the last, so that neither needs the other's new key.
  void send_request(Connection& connection, const Cue& cue) {
    const bool write = cue.message == Message::write;
    const std::span<std::byte> out = connection.outbox().last(write ? 192 : 96).first(96);
    const std::size_t head = (write ? data_size : 0) + user_header_size;
    const auto type = write ? wire::MessageType::write : wire::MessageType::read;
    wire::store(out, head, cue.value16(Field::type, static_cast<std::size_t>(type)));
    wire::store(out, head + 2, cue.value16(Field::header_length, user_header_size));
    if (!write) {
      wire::store(out, head + 4, cue.value16(Field::flags, 0));
      wire::store(out, head + 6, cue.value16(Field::descriptors, 1));
      wire::store_descriptor(out, head + 8,
                             {reinterpret_cast<std::uintptr_t>(connection.outbox().data()),
                              connection.outbox_key(), cue.value(Field::descriptor_length, data_size)});
    }
    const std::size_t chunk = write ? 0 : server_.queue_depth - 1U;
    const unsigned offset_bits = wire::payload_bits - wire::bits(server_.queue_depth);
    const std::uint32_t offset =
        cue.value(Field::offset, data_size + user_header_size) & ((1U << offset_bits) - 1);
    const std::uint32_t payload =
        (cue.value(Field::chunk, chunk) << offset_bits | offset) & ((1U << wire::payload_bits) - 1);
    if (chunks_.empty()) {
      connection.write(cue.retyped(payload));
      return;
    }
    connection.write(cue.retyped(payload), out.first(head + (write ? 4 : 24)),
                     chunks_[chunk].address + (write ? 0 : data_size),
                     cue.value(Field::key, chunks_[chunk].rkey));
  }

  void await_answer(const Cue& cue) {
    const std::optional<Arrival> answer = await([&](const Arrival& arrival) {
      if (arrival.event) return false;
      if (cue.message == Message::info_request) return arrival.bytes.size() >= wire::info_response_size(1);
      if (!arrival.immediate) return false;
      const wire::ImmediateType type = wire::immediate_type(*arrival.immediate);
      return cue.message == Message::heartbeat ? type == wire::ImmediateType::heartbeat_ack
                                               : type < wire::ImmediateType::heartbeat;
    });
    if (answer && cue.message != Message::heartbeat) learn(cue.message, answer->bytes);
  }

  void learn(Message question, wire::Bytes answer) {
    if (question == Message::info_request) {
      const auto chunk_size = static_cast<std::uint32_t>(server_.chunk_size());
      if (auto chunks = wire::decode_info_response(answer, server_.queue_depth, chunk_size))
        chunks_ = std::move(*chunks);
    } else if (answer.size() >= wire::rkey_response_size) {
      const auto renewal = wire::decode_rkey_response(answer.last(wire::rkey_response_size));
      if (renewal && renewal->chunk < chunks_.size()) chunks_[renewal->chunk].rkey = renewal->rkey;
    }
  }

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
  Outcome outcome_ = Outcome::served;
};

}  // namespace

ScriptedPeer::Outcome run_client(Network& network, int path, const std::vector<Mutation>& mutations,
                                 Duration patience) {
  const rt::LabelScope label({});
  return ScriptedClient(network, path, patience).run(mutations);
}

}  // namespace verbstorm::scenario::peer
