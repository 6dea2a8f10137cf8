#include "sim/core/file_journal.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "sim/core/archive.hpp"
#include "sim/core/own_call.hpp"

namespace verbstorm {

namespace {

enum class Record : std::uint8_t { line, finding, fault, fact };

template <typename Value>
void read_into(cereal::BinaryInputArchive& archive, std::vector<Value>& values) {
  Value value{};
  archive(value);
  values.push_back(std::move(value));
}

}  // namespace

FileJournal::FileJournal(int descriptor, std::atomic<int>& error) : descriptor_(descriptor), error_(error) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) error_ = errno;
  file_ = {status.st_dev, status.st_ino};
}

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
  write(encode(Record::fact, std::string(key), std::string(value)));
}

void FileJournal::write(std::string_view record) {
  const int saved = errno;  // It may be the result of the call being recorded.
  if (const int error = error_ == 0 ? append(record) : 0) error_ = error;
  errno = saved;
}

int FileJournal::append(std::string_view record) const {
  struct stat status{};
  if (own_call(SYS_fstat, descriptor_, &status) != 0 || file_ != std::pair(status.st_dev, status.st_ino))
    return EBADF;
  rlimit limit{};  // To pass it would kill the process with SIGXFSZ.
  if (own_call(SYS_prlimit64, 0, RLIMIT_FSIZE, 0, &limit) == 0 &&
      static_cast<rlim_t>(status.st_size) + record.size() > limit.rlim_cur)
    return EFBIG;
  while (!record.empty()) {
    const ssize_t written = own_call(SYS_write, descriptor_, record.data(), record.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) record.remove_prefix(static_cast<std::size_t>(written));
  }
  return 0;
}

JournalContents read_journal(std::string_view bytes) {
  JournalContents contents;
  std::istringstream stream{std::string(bytes)};
  cereal::BinaryInputArchive archive(stream);
  try {
    while (stream.peek() != EOF) {
      Record record{};
      archive(record);
      if (record == Record::line) read_into(archive, contents.trace);
      if (record == Record::finding) read_into(archive, contents.findings);
      if (record == Record::fault) read_into(archive, contents.faults_fired);
      if (record == Record::fact) read_into(archive, contents.facts);
    }
  } catch (const cereal::Exception&) {
    return contents;
  }
  return contents;
}

}  // namespace verbstorm
