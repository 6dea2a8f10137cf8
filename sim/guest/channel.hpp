#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the host and the guest's agent say to each other over a virtio port. Both are of the same build.
namespace verbstorm::host {

inline constexpr std::string_view port_name = "verbstorm";
// Exists only in the guest.
inline constexpr std::string_view guest_marker = "/run/verbstorm/lib/modules";
// The machine has this many exports for writable folders, used or not, so that one saved boot serves all.
inline constexpr std::size_t max_writable_folders = 6;

enum class MessageKind : std::uint8_t {
  // To the guest.
  hello,      // Answered by booted.
  attach,     // Attachment
  run,        // Request
  input,      // Bytes, or none for the end. One at a time: the next waits for input_taken.
  interrupt,  // One byte: a signal for the command's process group.
  // To the host.
  booted,
  input_taken,
  output,
  error_output,
  heartbeat,
  finished,  // Outcome
  broke,     // Why the agent cannot go on.
};

struct Message {
  MessageKind kind{};
  std::string body;
};

// All that differs between guests that began as the same saved boot.
struct Attachment {
  std::int64_t time_ns = 0;
  std::string entropy;
  std::string modules_root;  // Holds lib/modules.
  std::vector<std::string> writable;

  void fields(auto& visit) { visit(time_ns, entropy, modules_root, writable); }
};

struct Request {
  std::vector<std::string> command;
  std::vector<std::string> environment;
  std::string folder;
  // Paths that must stay the host's, read-only, even where the guest has a folder of its own, as in /tmp.
  std::vector<std::string> host_paths;
  std::int64_t umask = 0;
  // The width of the host's terminal on that stream, or 0 if it is none.
  std::int64_t output_columns = 0;
  std::int64_t error_columns = 0;
  // The host's two output streams are one file, so their order matters.
  std::int64_t merged = 0;

  void fields(auto& visit) {
    visit(command, environment, folder, host_paths, umask, output_columns, error_columns, merged);
  }
};

struct Outcome {
  std::int64_t status = 0;
  std::int64_t reusable = 0;  // Nothing is left running, and the kernel has not complained.

  void fields(auto& visit) { visit(status, reusable); }
};

struct FieldWriter {
  void operator()(auto&... values) { (put(values), ...); }
  void put(std::int64_t number);
  void put(const std::string& text);
  void put(const std::vector<std::string>& texts);
  std::string bytes;
};

// Throws RigBroke if the bytes run out.
struct FieldReader {
  void operator()(auto&... values) { (get(values), ...); }
  void get(std::int64_t& number);
  void get(std::string& text);
  void get(std::vector<std::string>& texts);
  std::string_view bytes;
};

std::string encode(auto value) {
  FieldWriter writer;
  value.fields(writer);
  return writer.bytes;
}

template <typename Value>
Value decode(std::string_view bytes) {
  Value value;
  FieldReader reader{bytes};
  value.fields(reader);
  return value;
}

// Messages over a stream, whose descriptor it borrows.
class Channel {
 public:
  explicit Channel(int descriptor) : descriptor_(descriptor) {}

  [[nodiscard]] int descriptor() const { return descriptor_; }
  // A peer that has gone is noticed by fill().
  void send(MessageKind kind, std::string_view body = {}) const;
  // Reads once, and may block. False at the end of the stream.
  bool fill();
  // The next of the messages that have been read whole.
  std::optional<Message> next();

 private:
  int descriptor_;
  std::string received_;
};

}  // namespace verbstorm::host
