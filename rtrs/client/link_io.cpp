// How a request becomes work requests, and what its response does to the keys.

#include <algorithm>

#include "rtrs/client/link.hpp"
#include "rtrs/client/path.hpp"

namespace rtrs::client {

// A restarted server may have smaller chunks than it had when the request was submitted.
bool Link::can_carry(const Request& request) const {
  return request.data_size <= server_.max_io_size &&
         request.header_size + wire::max_request_header_size <= server_.max_header_size;
}

Result<> Link::transmit(Request& request) {
  request.connection = &connection(request.lane, request.id);
  request.zero_copy = false;
  transport::Chain chain(server_.extensions.sent_immediates);
  Entries entries;
  wire::RequestHeader header{.user_length = static_cast<std::uint16_t>(request.header_size)};
  if (server_.extensions.sequences) header.sequence = ++request.sequence;
  if (server_.extensions.epochs) *header.sequence |= std::uint64_t{epoch_} << wire::sequence_bits;

  if (request.direction == Direction::read) {
    header.type = wire::MessageType::read;
    if (request.data_size > 0) {
      const auto buffer = expose(request, chain);
      RTRS_TRY(buffer);
      header.buffer = *buffer;
      header.need_invalidate = invalidate_;
    }
  } else if (request.zero_copy = gather_in_place(request, entries); !request.zero_copy) {
    auto out = request.staging.begin();
    for (const Piece& piece : request.pieces) out = std::ranges::copy(piece.bytes, out).out;
  }

  const std::size_t offset = request.data_size + request.header_size;
  const std::size_t end = offset + wire::encode(request.staging.subspan(offset), header);
  const bool staged_data = request.direction == Direction::write && !request.zero_copy;
  const std::size_t begin = staged_data ? 0 : request.data_size;
  entries.items[entries.count++] =
      transport::entry(request.staging.subspan(begin, end - begin), staging_->lkey);

  const wire::Descriptor& chunk = chunks_[request.id];
  const wire::RequestImmediate immediate{.chunk = request.id, .offset = static_cast<std::uint32_t>(offset)};
  chain.write_with_immediate(
      wire::encode(immediate, server_.queue_depth), std::span(entries.items).first(entries.count),
      chunk.address + (request.direction == Direction::read ? request.data_size : 0), chunk.rkey);
  return request.connection->send(chain);
}

// Copying is always possible, so memory that cannot be registered on this path is no error.
bool Link::gather_in_place(const Request& request, Entries& entries) {
  if (request.pieces.empty() || request.pieces.size() >= request.connection->send_entries()) return false;
  for (std::size_t i = 0; i < request.pieces.size(); ++i) {
    const Piece& piece = request.pieces[i];
    const ibv_mr* region =
        piece.memory.id == 0 ? nullptr : path_.regions().find(piece.memory).value_or(nullptr);
    if (region == nullptr) return false;
    entries.items[i] = transport::entry(piece.bytes, region->lkey);
  }
  entries.count = request.pieces.size();
  return true;
}

Result<wire::Descriptor> Link::expose(Request& request, transport::Chain& chain) {
  const Piece& first = request.pieces.front();
  const bool registered = request.pieces.size() == 1 && first.memory.id != 0;
  ibv_mr* region = registered ? path_.regions().find(first.memory).value_or(nullptr) : nullptr;
  request.zero_copy = region != nullptr;
  if (!request.zero_copy) region = staging_.get();
  const wire::Bytes bytes = request.zero_copy ? first.bytes : request.staging.first(request.data_size);
  wire::Descriptor buffer{.address = reinterpret_cast<std::uintptr_t>(bytes.data()),
                          .rkey = region->rkey,
                          .length = static_cast<std::uint32_t>(bytes.size())};
  if (!invalidate_) return buffer;

  Window& window = windows_[request.id];
  if (!window.handle) {
    RTRS_TRY(transport::adopt(window.handle, ibv_alloc_mw(device_->pd.get(), IBV_MW_TYPE_2), "ibv_alloc_mw"));
    window.rkey = window.handle->rkey;
  }
  // The provider finds the window by the key of its last bind, and leaves recording that to its caller.
  window.handle->rkey = window.rkey;
  buffer.rkey = window.rkey = ibv_inc_rkey(window.rkey);
  window.bound = true;
  chain.bind(window.handle.get(), window.rkey, region, bytes);
  return buffer;
}

Result<> Link::settle(const Request& request, const transport::Message& response) {
  if (server_.new_rkey) {
    const auto renewed = wire::decode_rkey_response(response.payload);
    if (!renewed || renewed->chunk != request.id)
      return failure(EPROTO, "the server's rkey response is malformed");
    chunks_[request.id].rkey = renewed->rkey;
  }
  if (!invalidate_) return {};
  Window& window = windows_[request.id];
  if (window.bound && response.invalidated != window.rkey) {
    // The server left the window open, and destroying it revokes it as well, unless its bind is yet to go
    // out.
    if (request.connection->has_backlog())
      return failure(EPROTO, "the server did not invalidate a read buffer");
    window.handle.reset();
  }
  window.bound = false;
  return {};
}

}  // namespace rtrs::client
