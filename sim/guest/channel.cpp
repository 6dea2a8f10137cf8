#include "sim/guest/channel.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

constexpr std::size_t header_size = 1 + sizeof(std::int64_t);

std::string_view take(std::string_view& bytes, std::size_t size) {
  if (size > bytes.size()) throw RigBroke("a message between the host and the guest is cut short");
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

}  // namespace

void FieldWriter::put(std::int64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void FieldWriter::put(const std::string& text) {
  put(std::ssize(text));
  bytes += text;
}

void FieldWriter::put(const std::vector<std::string>& texts) {
  put(std::ssize(texts));
  for (const std::string& text : texts) put(text);
}

void FieldReader::get(std::int64_t& number) {
  std::memcpy(&number, take(bytes, sizeof number).data(), sizeof number);
}

void FieldReader::get(std::string& text) {
  std::int64_t size = 0;
  get(size);
  text = take(bytes, static_cast<std::size_t>(size));
}

void FieldReader::get(std::vector<std::string>& texts) {
  std::int64_t count = 0;
  for (get(count); count > 0; --count) get(texts.emplace_back());
}

void Channel::send(MessageKind kind, std::string_view body) const {
  FieldWriter frame{std::string(1, static_cast<char>(kind))};
  frame.put(std::ssize(body));
  frame.bytes += body;
  std::string_view rest = frame.bytes;
  while (!rest.empty()) {
    const ssize_t sent = ::send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0 && errno == ENOTSOCK) write_all(descriptor_, rest);
    if (sent < 0) return;
    rest.remove_prefix(static_cast<std::size_t>(sent));
  }
}

bool Channel::fill() {
  std::array<char, 65536> block;
  const ssize_t size = ::read(descriptor_, block.data(), block.size());
  if (size <= 0) return size < 0 && errno == EINTR;
  received_.append(block.data(), static_cast<std::size_t>(size));
  return true;
}

std::optional<Message> Channel::next() {
  if (received_.size() < header_size) return std::nullopt;
  std::size_t size = 0;
  std::memcpy(&size, &received_[1], sizeof size);
  if (received_.size() - header_size < size) return std::nullopt;
  Message message{static_cast<MessageKind>(received_[0]), received_.substr(header_size, size)};
  received_.erase(0, header_size + size);
  return message;
}

}  // namespace verbstorm::host
