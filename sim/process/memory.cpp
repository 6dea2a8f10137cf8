// The memory of the program's processes.

#include <sys/uio.h>

#include <climits>

#include "sim/core/invariant.hpp"
#include "sim/host/system.hpp"
#include "sim/process/process.hpp"

namespace verbstorm::process {
namespace {

// False unless all of it was mapped.
bool copy_across(decltype(::process_vm_readv) copy, pid_t thread, const void* here, Word there,
                 std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const iovec local{const_cast<char*>(static_cast<const char*>(here)) + done, size - done};
    const iovec remote{reinterpret_cast<char*>(there) + done, size - done};
    const ssize_t copied = copy(thread, &local, 1, &remote, 1, 0);
    if (copied < 0 && (errno == EPERM || errno == ENOSYS))
      host::fail_to("reach the memory of a simulated process");
    if (copied <= 0) return false;
    done += static_cast<std::size_t>(copied);
  }
  return true;
}

}  // namespace

void Thread::read_bytes(Word address, void* into, std::size_t size) {
  check_alive();
  if (!copy_across(::process_vm_readv, real_id, into, address, size)) throw CallFailed{EFAULT};
}

void Thread::write_bytes(Word address, const void* from, std::size_t size) {
  check_alive();
  if (!copy_across(::process_vm_writev, real_id, from, address, size)) throw CallFailed{EFAULT};
}

std::string Thread::read_text(Word address) {
  constexpr Word block = 256;  // Aligned, so that it never reaches into a page that the text does not.
  std::string text;
  while (true) {
    std::array<char, block> bytes{};
    const auto size = static_cast<std::size_t>(block - address % block);
    read_bytes(address, bytes.data(), size);
    const std::size_t length = ::strnlen(bytes.data(), size);
    text.append(bytes.data(), length);
    if (length < size) return text;
    address += static_cast<Word>(size);
  }
}

Word Thread::lend_bytes(const void* from, std::size_t size) {
  check_alive();
  if (size > mailbox.scratch.size() - lent_) throw CallFailed{ENAMETOOLONG};
  const std::size_t at = std::exchange(lent_, (lent_ + size + 15) / 16 * 16);
  std::memcpy(mailbox.scratch.data() + at, from, size);
  return mailbox.scratch_address + static_cast<Word>(at);
}

void Process::fetch(const std::byte* from, std::span<std::byte> into) {
  if (threads.empty() || !copy_across(::process_vm_readv, threads.front()->real_id, into.data(),
                                      reinterpret_cast<Word>(from), into.size())) {
    std::ranges::fill(into, std::byte{});
  }
}

void Process::store(std::byte* into, std::span<const std::byte> from) {
  if (threads.empty()) return;
  copy_across(::process_vm_writev, threads.front()->real_id, from.data(), reinterpret_cast<Word>(into),
              from.size());
}

}  // namespace verbstorm::process
