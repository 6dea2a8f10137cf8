#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "rtrs/runtime/sync.hpp"
#include "rtrs/wire/handshake.hpp"
#include "sim/core/units.hpp"
#include "sim/targets/rtrs/peer/cue.hpp"
#include "sim/targets/rtrs/peer/peer.hpp"
#include "sim/targets/rtrs/peer/port.hpp"
#include "sim/targets/rtrs/peer/rules.hpp"

namespace verbstorm::scenario::peer {
namespace {

namespace rt = rtrs::rt;
namespace wire = rtrs::wire;

constexpr std::uint32_t new_keys_flag = 2;

// Otherwise nothing shows which response the client took for which request.
bool answers_each_request(const std::vector<Mutation>& mutations) {
  return std::ranges::none_of(mutations, [](const Mutation& each) {
    return (each.message == Message::response && (!each.has_field() || each.field == Field::chunk)) ||
           each.field == Field::immediate_type;
  });
}

class ScriptedServer final : public ServerDriver {
 public:
  ScriptedServer(const ServerSettings& settings, Script script)
      : depth_(static_cast<std::size_t>(settings.queue_depth)),
        chunk_size_(settings.chunk_size),
        renews_keys_(settings.always_invalidate),
        script_(std::move(script)),
        port_(std::in_place, depth_ * chunk_size_) {}

  int start(int paths) {
    if (const int error = stop_.open()) return error;
    if (const int error = port_->open()) return error;
    for (int path = 0; path < paths; ++path) {
      sockaddr_storage address = socket_address(script_.network.address({path, Side::server}), script_.port);
      const Connection* listener = port_->add();
      if (listener == nullptr || rdma_bind_addr(listener->id(), reinterpret_cast<sockaddr*>(&address)) != 0 ||
          rdma_listen(listener->id(), 16) != 0) {
        return errno;
      }
    }
    thread_ = rt::Thread("scripted server", [this] {
      while (std::optional<Arrival> arrival = port_->next(rt::never, stop_.descriptor())) handle(*arrival);
    });
    return thread_.running() ? 0 : EAGAIN;
  }

  void close() override {
    stop_.raise();
    thread_.join();
    port_.reset();
  }

  std::string objection(int error) override {
    const rt::Lock lock(mutex_);
    if (attempts_.empty()) return {};
    const Attempt& last = attempts_.back();
    if (last.reject)
      return error == *last.reject ? ""
                                   : fmt::format("the server's reject said {}", errno_name(*last.reject));
    return last.flaw.empty() && last.sound && !last.went_on ? "the server's accept was sound" : "";
  }

 private:
  struct Answer {
    Connection* connection;
    Cue cue;
    std::uint32_t chunk = 0;
  };

  struct Attempt {
    wire::ConnectionRequest request;
    Terms terms;  // As its service connection was told.
    std::string flaw;
    bool sound = true;  // Unless it has a flaw, or the rules leave it open.
    bool went_on = false;
    std::optional<int> reject;  // The errno that the client is to make of it.
    bool promised_keys = false;
    std::map<std::uint32_t, std::string_view> flaws;  // Of each chunk's last response.
  };

  std::size_t attempt_of(const wire::ConnectionRequest& request) {
    const auto found = std::ranges::find_if(attempts_, [&](const Attempt& each) {
      return each.request.path == request.path && each.request.reconnect_count == request.reconnect_count;
    });
    if (found != attempts_.end()) return static_cast<std::size_t>(found - attempts_.begin());
    attempts_.push_back({request});
    return attempts_.size() - 1;
  }

  void note_flaw(const Connection& connection, Message message, std::string_view flaw) {
    if (!flaw.empty()) attempts_[connection.attempt].flaw = fmt::format("{} that {}", name(message), flaw);
  }

  // Whatever it sends on a connection shows that it has taken every answer so far. A scripted client counts
  // no attempts, and is not judged.
  void client_went_on(const Connection& connection) {
    Attempt& attempt = attempts_[connection.attempt];
    attempt.went_on = true;
    if (attempt.request.reconnect_count == 0) return;
    if (!attempt.flaw.empty())
      script_.missed_refusal("the client went along with a scripted server's " + attempt.flaw);
    if (attempt.terms.queue_depth != 0) depths_[attempt.request.session] = attempt.terms.queue_depth;
  }

  void handle(const Arrival& arrival) {
    const rt::Lock lock(mutex_);
    Connection& connection = *arrival.connection;
    if (!arrival.event && !connection.broken) client_went_on(connection);
    if (arrival.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      const auto request = wire::decode_connection_request(arrival.bytes);
      connection.greeted = !request || request->cid != 0;
      connection.attempt = attempt_of(request.value_or(wire::ConnectionRequest{}));
      answer(connection, Message::accept);
    } else if (connection.broken || (arrival.event && arrival.event != RDMA_CM_EVENT_ESTABLISHED)) {
      drop(connection);
    } else if (!arrival.event && !std::exchange(connection.greeted, true)) {
      answer(connection, Message::info_response);
    } else if (arrival.immediate == wire::immediate(wire::ImmediateType::heartbeat)) {
      answer(connection, Message::heartbeat_ack);
    } else if (arrival.immediate &&
               wire::immediate_type(*arrival.immediate) == wire::ImmediateType::request) {
      take_request(connection, wire::decode_request_immediate(*arrival.immediate, depth_).chunk);
    }
  }

  // A client uses a chunk again only if it has taken the last response.
  void take_request(Connection& connection, std::uint32_t chunk) {
    Attempt& attempt = attempts_[connection.attempt];
    if (const std::string_view flaw = attempt.flaws[chunk]; !flaw.empty())
      script_.missed_refusal(
          fmt::format("the client went along with a scripted server's response that {}", flaw));
    answer(connection, Message::response, chunk);
  }

  void respond(Connection& connection, const Cue& cue, std::uint32_t chunk) {
    Attempt& attempt = attempts_[connection.attempt];
    const wire::ResponseImmediate response{cue.value(Field::chunk, chunk),
                                           static_cast<int>(cue.value(Field::error, 0))};
    const std::uint32_t immediate = cue.retyped(wire::encode(response));
    const bool keyed = attempt.promised_keys && renews_keys_;
    if (attempt.promised_keys && attempt.request.reconnect_count != 0 &&
        attempt.terms.queue_depth == depth_ && answers_each_request(script_.mutations))
      attempt.flaws[chunk] = keyed ? flaw_of_new_key(cue, chunk) : "has no new key";
    if (!keyed) return connection.write(immediate);
    auto message = wire::encode(
        wire::RkeyResponse{cue.value16(Field::key_chunk, response.chunk), connection.shared_key()});
    wire::store(message, 0,
                cue.value16(Field::type, static_cast<std::size_t>(wire::MessageType::rkey_response)));
    connection.send(immediate, cue.sized(message, message.size()));
  }

  void drop(Connection& connection) {
    std::erase_if(postponed_, [&](const Answer& late) { return late.connection == &connection; });
    port_->drop(connection);
  }

  void answer(Connection& connection, Message message, std::uint32_t chunk = 0) {
    const Answer due{&connection, {&script_.mutations, message, ++counts_[message]}, chunk};
    if (due.cue.is(Mutation::How::omit) || due.cue.is(Mutation::How::late))
      attempts_[connection.attempt].sound = false;
    if (due.cue.is(Mutation::How::omit)) return;
    if (due.cue.is(Mutation::How::late)) {
      postponed_.push_back(due);
      return;
    }
    give(due);
    while (!postponed_.empty()) {
      const Answer late = postponed_.front();
      postponed_.erase(postponed_.begin());
      give(late);
    }
  }

  void give(const Answer& due) {
    Connection& connection = *due.connection;
    const Cue& cue = due.cue;
    if (cue.message == Message::accept) {
      if (!accept(connection, cue)) drop(connection);
      return;
    }
    for (int copies = cue.is(Mutation::How::repeat) ? 2 : 1; copies > 0; --copies) {
      if (cue.message == Message::info_response) {
        send_info(connection, cue);
      } else if (cue.message == Message::heartbeat_ack) {
        connection.write(cue.retyped(wire::immediate(wire::ImmediateType::heartbeat_ack)));
      } else {
        respond(connection, cue, due.chunk);
      }
    }
  }

  // With an error, it is a reject.
  bool accept(Connection& connection, const Cue& cue) {
    const wire::ConnectionResponse response{
        .magic = cue.value16(Field::magic, wire::protocol_magic),
        .version = cue.value16(Field::version, wire::protocol_version),
        .error = cue.value16(Field::error, 0),
        .queue_depth = cue.value16(Field::queue_depth, depth_),
        .max_io_size = cue.value(Field::max_io_size, chunk_size_ - header_room),
        .max_header_size = cue.value(Field::max_header_size, header_room),
        .new_rkey = renews_keys_};
    wire::ConnectionMessage message = wire::encode(response);
    message.back() = static_cast<std::byte>(extensions_of(cue, connection.iwarp()));
    constexpr std::size_t flags_offset = 16;
    wire::store(message, flags_offset,
                cue.value(Field::flags, wire::load<std::uint32_t>(message, flags_offset)));
    const wire::Bytes sent = cue.sized(message, message.size());
    const auto length = static_cast<std::uint8_t>(sent.size());
    Attempt& attempt = attempts_[connection.attempt];
    const bool whole = length == message.size();
    attempt.sound &= whole && (!connection.greeted || response.queue_depth == attempt.terms.queue_depth);
    if (response.error != 0) {
      if (attempt.sound && attempt.flaw.empty())
        attempt.reject = response.error <= 511 ? response.error : ECONNRESET;
      attempt.sound = false;
      rdma_reject(connection.id(), sent.data(), length);
      return false;
    }
    const Terms terms{response.queue_depth, response.chunk_size()};
    if (!connection.greeted && whole) {
      attempt.terms = terms;
      attempt.promised_keys = (wire::load<std::uint32_t>(message, flags_offset) & new_keys_flag) != 0;
    }
    if (const auto settled = depths_.find(attempt.request.session);
        whole && settled != depths_.end() && settled->second != terms.queue_depth)
      note_flaw(connection, Message::accept, "has another queue depth than the session's");
    note_flaw(connection, Message::accept,
              flaw_of_accept(cue, terms, response.max_io_size, connection.iwarp()));
    const std::size_t longest =
        connection.greeted ? 16 : std::max<std::size_t>(4096, wire::info_response_size(depth_));
    rdma_conn_param parameters{.private_data = sent.data(), .private_data_len = length, .rnr_retry_count = 7};
    connection.joined =
        port_->create_qp(connection, connection.greeted ? std::min<std::size_t>(depth_, 4096) + 8 : 16) ==
            0 &&
        connection.start_receiving(longest) == 0 && rdma_accept(connection.id(), &parameters) == 0;
    return connection.joined;
  }

  // However many descriptors are asked for, they share out the chunks as evenly as they can, so that only the
  // count is odd.
  void send_info(Connection& connection, const Cue& cue) {
    const std::span<std::byte> out = connection.outbox();
    const std::uint16_t claimed = cue.value16(Field::descriptors, 1);
    const std::size_t count = std::min<std::size_t>(claimed, depth_);
    wire::store(out, 0, cue.value16(Field::type, static_cast<std::size_t>(wire::MessageType::info_response)));
    wire::store(out, 2, claimed);
    for (std::size_t at = 0; at < count; ++at) {
      const std::size_t begin = depth_ * at / count * chunk_size_;
      const std::size_t end = depth_ * (at + 1) / count * chunk_size_;
      wire::store_descriptor(
          out, wire::info_response_size(at),
          {reinterpret_cast<std::uintptr_t>(&port_->shared()[begin]),
           cue.value(Field::key, connection.shared_key()), cue.value(Field::descriptor_length, end - begin)});
    }
    const Terms terms{static_cast<std::uint32_t>(depth_), chunk_size_};
    if (attempts_[connection.attempt].terms == terms)
      note_flaw(connection, Message::info_response, flaw_of_info_response(cue, terms));
    connection.send(cue.sized(out, wire::info_response_size(count)));
  }

  const std::size_t depth_;
  const std::size_t chunk_size_;
  const bool renews_keys_;
  const Script script_;
  rt::Mutex mutex_;  // For the attempts.
  std::vector<Attempt> attempts_;
  std::map<wire::Uuid, std::uint32_t> depths_;  // That sessions have settled on.
  std::optional<Port> port_;
  std::map<Message, int> counts_;
  std::vector<Answer> postponed_;
  rt::Wakeup stop_;
  rt::Thread thread_;
};

}  // namespace

tl::expected<std::shared_ptr<ServerDriver>, int> start_server(const Script& script, int paths,
                                                              const ServerSettings& settings) {
  const rt::LabelScope label({});
  auto server = std::make_shared<ScriptedServer>(settings, script);
  if (const int error = server->start(paths)) return tl::unexpected(error);
  return server;
}

}  // namespace verbstorm::scenario::peer
