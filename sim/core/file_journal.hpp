#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstring>
#include <string>
#include <string_view>

#include "sim/core/recorder.hpp"

namespace verbstorm {

// Writes each record to a file at once, for another process of the same build to read back.
//
// A record that cannot be written is never lost in silence: its errno goes to `error`, which that process
// can see, and nothing more is written. A descriptor that has come to mean another file is left alone.
class FileJournal : public Journal {
 public:
  FileJournal(int descriptor, std::atomic<int>& error);

  void add(const TraceLine& line) override;
  void add(const Finding& finding) override;
  void fault_fired(std::size_t fault) override;
  // Anything else that the reader should know.
  void add_fact(std::string_view key, std::string_view value);

 private:
  void write(std::string_view record);
  [[nodiscard]] int append(std::string_view record) const;

  int descriptor_;
  std::atomic<int>& error_;
  std::pair<dev_t, ino_t> file_;
};

struct JournalContents {
  std::vector<TraceLine> trace;
  std::vector<Finding> findings;
  std::vector<std::size_t> faults_fired;
  std::vector<std::pair<std::string, std::string>> facts;
};

// A record that its writer did not live to finish is left out.
JournalContents read_journal(std::string_view bytes);

// A plain value, as the value of a fact.
template <typename Value>
std::string_view bytes_of(const Value& value) {
  static_assert(std::is_trivially_copyable_v<Value>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Value>
Value from_bytes(std::string_view bytes) {
  Value value{};
  std::memcpy(static_cast<void*>(&value), bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

}  // namespace verbstorm
