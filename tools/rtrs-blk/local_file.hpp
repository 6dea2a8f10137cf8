#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace verbstorm::blk {

// The local end of a copy. An empty name, or "-", is standard input or output.
class LocalFile {
 public:
  enum class Use : std::uint8_t { input, output };
  // An output keeps its contents until the first write() or finish().
  LocalFile(const std::string& name, Use use);
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile();

  [[nodiscard]] const std::string& name() const { return name_; }
  // How much is left to read, unless it is a pipe or the like.
  [[nodiscard]] std::optional<std::uint64_t> remaining() const;

  // Fills `bytes`, unless the input ends or a stop is requested first.
  std::size_t read(std::span<std::byte> bytes);
  void write(std::span<const std::byte> bytes);
  // Reports the write errors that the file system holds back.
  void finish();

 private:
  void truncate_once();
  [[noreturn]] void fail_to(const char* action) const;

  std::string name_;
  int descriptor_;
  bool owned_;
  bool must_truncate_ = false;
};

}  // namespace verbstorm::blk
