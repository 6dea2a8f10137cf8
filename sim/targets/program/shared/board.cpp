#include "sim/targets/program/shared/board.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "sim/core/failure.hpp"
#include "sim/host/descriptor.hpp"

namespace verbstorm::exec {
namespace {

[[noreturn]] void fail_on(const std::filesystem::path& file) {
  throw RigBroke(fmt::format("cannot use {}: {}", file.string(), std::strerror(errno)));
}

host::Descriptor open_board(const std::filesystem::path& folder) {
  host::Descriptor file(::open(board_file(folder).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) fail_on(board_file(folder));
  return file;
}

// On a full disk, to touch a page that has no room yet would be SIGBUS.
void reserve(const host::Descriptor& board, const std::filesystem::path& folder, std::size_t bytes) {
  if (::fallocate(board.get(), 0, 0, static_cast<off_t>(bytes)) != 0 && (errno == ENOSPC || errno == EDQUOT))
    fail_on(board_file(folder));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

}  // namespace

std::string ProcessRecord::name() const {
  return fmt::format("{}[{}]", program.data(), number);
}

bool ProcessRecord::awaits_disconnect() const {
  return disconnecting && std::ranges::any_of(waiting, [](const WaitingCall& call) {
           return call.task != 0 && (call.op == Op::rdma_get_cm_event || call.op == Op::rdma_disconnect);
         });
}

Time ProcessRecord::destroying_since() const {
  Time since = never;
  for (const WaitingCall& call : waiting) {
    if (call.task != 0 && may_wait_for_ack(call.op)) since = std::min<Time>(since, call.since);
  }
  return since;
}

bool may_wait_for_ack(Op op) {
  return op == Op::ibv_destroy_cq || op == Op::ibv_destroy_qp || op == Op::ibv_destroy_srq ||
         op == Op::rdma_destroy_id || op == Op::rdma_destroy_ep || op == Op::rdma_destroy_qp ||
         op == Op::rdma_migrate_id;
}

Time Board::now() const {
  return std::chrono::steady_clock::now().time_since_epoch() - start;
}

std::filesystem::path board_file(const std::filesystem::path& folder) {
  return folder / "board";
}

std::filesystem::path faults_file(const std::filesystem::path& folder) {
  return folder / "faults";
}

std::filesystem::path journal_file(const std::filesystem::path& folder, std::size_t slot) {
  return folder / fmt::format("{}.journal", slot);
}

std::filesystem::path maps_file(const std::filesystem::path& folder, std::size_t slot) {
  return folder / fmt::format("{}.maps", slot);
}

void record_signal(const char* folder, SignalRecord record) {
  const int saved = errno;
  {
    const host::Descriptor parent(::open(folder, O_PATH | O_CLOEXEC));
    const host::Descriptor file(
        ::openat(parent.get(), signals_name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    [[maybe_unused]] const ssize_t written = ::write(file.get(), &record, sizeof record);
  }
  errno = saved;
}

Board* map_board(const std::filesystem::path& folder) {
  const host::Descriptor file = open_board(folder);
  if (::ftruncate(file.get(), sizeof(Board)) != 0) fail_on(board_file(folder));
  reserve(file, folder, offsetof(Board, slots));
  void* memory = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) fail_on(board_file(folder));
  return static_cast<Board*>(memory);
}

void unmap_board(Board* board) {
  ::munmap(board, sizeof(Board));
}

std::size_t claim_slot(const std::filesystem::path& folder, Board& board, std::string_view program) {
  const host::Descriptor lock = open_board(folder);
  while (::flock(lock.get(), LOCK_EX) != 0) {
    if (errno != EINTR) fail_on(board_file(folder));
  }
  const std::size_t index = board.count;
  if (index == Board::capacity) throw RigBroke(fmt::format("more than {} processes have used RDMA", index));
  reserve(lock, folder, offsetof(Board, slots) + (index + 1) * sizeof(ProcessRecord));
  ProcessRecord& slot = board.slots.at(index);
  slot.parent = ::getppid();
  program.copy(slot.program.data(), slot.program.size() - 1);
  const auto namesake = [&](const ProcessRecord& other) { return other.program == slot.program; };
  slot.number = 1 + static_cast<std::uint32_t>(std::count_if(board.slots.data(), &slot, namesake));
  slot.pid = ::getpid();
  ++board.count;
  ::flock(lock.get(), LOCK_UN);  // Closing is not enough if another thread has forked meanwhile.
  return index;
}

bool selects(std::string_view selector, const ProcessRecord& slot, std::string_view arguments) {
  if (selector.empty() || selector == slot.name()) return true;
  const auto wanted = split(selector, ' ');
  const std::string_view program = wanted.front().substr(wanted.front().rfind('/') + 1);
  if (program != slot.program.data() && program != slot.name()) return false;
  const auto given = split(arguments, '\0');
  return std::all_of(wanted.begin() + 1, wanted.end(),
                     [&](std::string_view word) { return std::ranges::find(given, word) != given.end(); });
}

}  // namespace verbstorm::exec
