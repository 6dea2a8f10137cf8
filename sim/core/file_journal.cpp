#include "sim/core/file_journal.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <type_traits>

namespace verbstorm {
namespace {

enum class Record : std::uint8_t { line, finding, fault, fact };

// Each type's fields are listed once, for writing and reading alike.
template <typename Archive, typename Value>
void fields(Archive& archive, Value& value) {
  using Type = std::remove_const_t<Value>;
  if constexpr (std::is_same_v<Type, TraceLine>) {
    archive(value.kind, value.text, value.objects, value.remark, value.time, value.task, value.task_name,
            value.label, value.process);
  } else if constexpr (std::is_same_v<Type, Finding>) {
    archive(value.kind, value.message, value.severity, value.objects, value.details, value.stacks, value.time,
            value.task, value.task_name, value.trace_position, value.process);
  } else if constexpr (std::is_same_v<Type, TitledStack>) {
    archive(value.title, value.frames);
  } else if constexpr (std::is_same_v<Type, Frame>) {
    archive(value.function, value.file, value.line, value.module, value.offset);
  } else if constexpr (std::is_same_v<Type, ObjectRef>) {
    archive(value.kind, value.number);
  } else {
    static_assert(std::is_same_v<Type, Label>);
    archive(value.side, value.path);
  }
}

template <typename Value>
concept Plain = std::is_scalar_v<Value> || std::is_same_v<Value, Time>;
template <typename Value>
concept Sequence = requires(Value value) { value.begin(); };

struct Writer {
  template <typename... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }
  template <typename Value>
  void put(const Value& value) {
    if constexpr (Plain<Value>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
      put(static_cast<std::uint32_t>(value.size()));
      bytes += value;
    } else if constexpr (Sequence<Value>) {
      put(static_cast<std::uint32_t>(value.size()));
      for (const auto& item : value) put(item);
    } else {
      fields(*this, value);
    }
  }
  std::string bytes;
};

struct Reader {
  template <typename... Values>
  bool operator()(Values&... values) {
    (get(values), ...);
    return whole;
  }
  template <typename Value>
  void get(Value& value) {
    if constexpr (Plain<Value>) {
      if (const std::string_view raw = take(sizeof value); whole)
        std::memcpy(&value, raw.data(), sizeof value);
    } else if constexpr (Sequence<Value>) {
      std::uint32_t size = 0;
      get(size);
      if constexpr (std::is_same_v<Value, std::string>) {
        value = take(size);
      } else {
        for (; size > 0 && whole; --size) get(value.emplace_back());
      }
    } else {
      fields(*this, value);
    }
  }
  std::string_view take(std::size_t size) {
    whole = whole && size <= bytes.size();
    const std::string_view taken = bytes.substr(0, size);
    bytes.remove_prefix(taken.size());
    return taken;
  }
  std::string_view bytes;
  bool whole = true;
};

template <typename... Values>
std::string encode(const Values&... values) {
  Writer writer;
  writer(values...);
  return std::move(writer.bytes);
}

template <typename Value>
void read_into(Reader& reader, std::vector<Value>& values) {
  if (Value value{}; reader(value)) values.push_back(std::move(value));
}

}  // namespace

void FileJournal::add(const TraceLine& line) {
  write(encode(Record::line, line));
}

void FileJournal::add(const Finding& finding) {
  write(encode(Record::finding, finding));
}

void FileJournal::fault_fired(std::size_t fault) {
  write(encode(Record::fault, fault));
}

void FileJournal::add_fact(std::string_view key, std::string_view value) {
  write(encode(Record::fact, key, value));
}

void FileJournal::write(const std::string& record) const {
  const int error = errno;  // It may be the result of the call being recorded.
  for (std::string_view rest = record; !rest.empty();) {
    const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) rest.remove_prefix(static_cast<std::size_t>(written));
  }
  errno = error;
}

JournalContents read_journal(std::string_view bytes) {
  JournalContents contents;
  Reader reader{bytes};
  for (Record record{}; reader(record);) {
    if (record == Record::line) {
      read_into(reader, contents.trace);
    } else if (record == Record::finding) {
      read_into(reader, contents.findings);
    } else if (record == Record::fault) {
      read_into(reader, contents.faults_fired);
    } else if (std::string key, value; reader(key, value)) {
      contents.facts.emplace_back(std::move(key), std::move(value));
    }
  }
  return contents;
}

}  // namespace verbstorm
