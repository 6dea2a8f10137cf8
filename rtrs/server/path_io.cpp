// A server path's requests, from their arrival to their response.

#include "rtrs/server/path.hpp"
#include "rtrs/server/registry.hpp"

namespace rtrs::server {

void Path::take_request(Connection& connection, std::uint32_t immediate) {
  if (!state_.is(PathState::connected) || !live_) return;
  if (const auto admitted = admit(connection, immediate); !admitted) fail(admitted.error());
}

void Path::take_heartbeat() {
  if (live_ && !first_request_.extensions.epochs) registry_.fence().begin_path(gate_);
}

void Path::take_heartbeat_answer() {
  if (live_) registry_.fence().answered(gate_);
}

Result<> Path::admit(Connection& connection, std::uint32_t immediate) {
  const auto [chunk, offset] = wire::decode_request_immediate(immediate, options_.queue_depth);
  if (chunk >= operations_.size()) return failure(EPROTO, "the client's request names no chunk");
  Operation& operation = operations_[chunk];
  if (operation.busy.exchange(true)) return failure(EPROTO, "the client reused a chunk before its response");
  if (options_.always_invalidate) RTRS_TRY(chunks_.revoke(chunk));

  const std::span<std::byte> bytes = chunks_.bytes(chunk);
  const auto header = wire::decode_request_header(bytes, offset, first_request_.extensions.sequences);
  if (!header) return failure(EPROTO, "the client's request header is malformed");
  operation.connection = &connection;
  operation.header = *header;
  operation.disputed = false;
  if (first_request_.extensions.epochs) {
    operation.epoch = static_cast<std::uint16_t>(*header->sequence >> wire::sequence_bits);
    *operation.header.sequence &= wire::sequence_mask;
  }
  operation.data = {bytes.data(), offset - std::size_t{header->user_length}};
  operation.user_header = {bytes.data() + offset - header->user_length, header->user_length};
  if (header->buffer && header->buffer->length != operation.data.size())
    return failure(EPROTO, "the client's read buffer is not as long as the data that it asks for");
  statistics_.traffic.count(operation.direction(), offset);

  statistics_.inflight.fetch_add(1);
  if (registry_.fence().pass(gate_, operation)) enter(operation);
  return {};
}

// On the poller or the path's thread, so the teardown is not yet waiting for what is unfinished.
void Path::enter(Operation& operation) {
  unfinished_.fetch_add(1);
  const ChunkOrder::Turn turn = session_->order.enter(operation);
  if (turn == ChunkOrder::Turn::now) return serve(operation);
  if (turn == ChunkOrder::Turn::later) return;
  unfinished_.fetch_sub(1);
  if (turn == ChunkOrder::Turn::unclear) {
    operation.disputed = true;
    return registry_.fence().dispute(gate_, operation);
  }
  statistics_.inflight.fetch_sub(1);
  registry_.fence().finish(gate_, operation.direction());
  fail({ESTALE, "the client has sent this request again on another path"});
}

void Path::wake_for_gate() {
  const rt::Lock lock(mutex_);
  gate_calls_ = true;
  changed_.notify_all();
}

// What is still parked when the path closes never runs.
void Path::attend_gate() {
  const Fence::Work work = registry_.fence().attend(gate_);
  if (work.given_up) fail({ESTALE, "the client has given this path up"});
  if (work.send_heartbeat) {
    if (const auto sent = heartbeat_.beat(*connections_.front()); !sent) fail(sent.error());
  }
  for (Operation* operation : work.start) enter(*operation);
}

// Once the path is closing, the client may have had this request done on another, and newer ones after it.
void Path::serve(Operation& operation) {
  if (!state_.is(PathState::connected)) return reply(operation, ECONNABORTED);
  try {
    options_.on_request(Request(&operation));
  } catch (const std::exception&) {
    // Unless the handler had answered the request or kept it, unwinding has answered EIO.
    rt::note(rt::Note::What::handler_threw);
  }
}

void Path::resume(Operation& operation) {
  const rt::Lock lock(mutex_);
  resumed_.push_back(&operation);
  changed_.notify_all();
}

// Here and not inside reply(), whose caller may hold locks that the handler takes.
void Path::serve_resumed(rt::Lock& lock) {
  const std::vector<Operation*> operations = std::exchange(resumed_, {});
  if (operations.empty()) return;
  lock.unlock();
  for (Operation* operation : operations) serve(*operation);
  lock.lock();
}

void Path::reply(Operation& operation, int error) {
  const rt::LabelScope label(label_);
  if (Operation* next = session_->order.leave(operation)) next->path->resume(*next);
  registry_.fence().finish(gate_, operation.direction());
  statistics_.inflight.fetch_sub(1);
  if (state_.is(PathState::connected)) {
    if (const auto sent = respond(operation, error); !sent) fail(sent.error());
  }
  const rt::Lock lock(mutex_);
  if (unfinished_.fetch_sub(1) == 1 && state_.is(PathState::closing)) changed_.notify_all();
}

Result<> Path::respond(Operation& operation, int error) {
  transport::Chain chain(first_request_.extensions.sent_immediates);
  const wire::RequestHeader& header = operation.header;
  if (header.buffer && error == 0) {
    const ibv_sge answer = transport::entry({operation.data.data(), header.buffer->length}, chunks_.lkey());
    chain.write({&answer, 1}, header.buffer->address, header.buffer->rkey);
  }
  if (header.need_invalidate) chain.send_invalidate(header.buffer->rkey);
  const std::uint32_t immediate = wire::encode(wire::ResponseImmediate{
      .chunk = operation.chunk, .error = error, .invalidated = header.need_invalidate});
  if (options_.always_invalidate) {
    const auto rkey = chunks_.grant(operation.chunk);
    RTRS_TRY(rkey);
    const wire::RkeyResponse renewed{.chunk = static_cast<std::uint16_t>(operation.chunk), .rkey = *rkey};
    chain.send_with_immediate(immediate, wire::encode(renewed));
  } else {
    chain.write_with_immediate(immediate);
  }
  // The next request may fill the operation as soon as the response is out.
  Connection& connection = *operation.connection;
  operation.busy.store(false);
  return connection.send(chain);
}

}  // namespace rtrs::server
