// A buffer is left alone until its send completes. Only its two ends are compared, and after a QP's first
// sends only a sample, so the cost does not grow with the traffic.

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "sim/checks/requests.hpp"
#include "sim/checks/table.hpp"
#include "sim/core/random.hpp"

namespace verbstorm::checks::rules {
namespace {

constexpr std::uint32_t sampling_period = 64;
constexpr std::uint32_t end_bytes = 16;
using Ends = std::array<std::uint64_t, 2 * end_bytes / sizeof(std::uint64_t)>;

// The program may be writing these bytes or have freed them, which is for this check to say, if anyone.
[[gnu::no_sanitize("address", "thread")]] void copy_unchecked(char* to, std::uintptr_t from,
                                                              std::uint32_t size) {
  for (std::uint32_t index = 0; index < size; ++index)
    to[index] = reinterpret_cast<const volatile char*>(from)[index];
}

std::optional<std::uint32_t> fingerprint(const Inspection& inspection, std::uintptr_t address,
                                         std::uint32_t length) {
  const std::uint32_t size = std::min(length, end_bytes);
  const std::uintptr_t last = address + length - size;
  Ends ends{};
  if (inspection.records.environment.threaded()) {
    // On a real device the memory may be unmapped by now, or a GPU's.
    const int saved_errno = errno;
    const iovec to{ends.data(), 2 * std::size_t{size}};
    const std::array<iovec, 2> from{
        {{reinterpret_cast<void*>(address), size}, {reinterpret_cast<void*>(last), size}}};
    const ssize_t copied = ::process_vm_readv(::getpid(), &to, 1, from.data(), from.size(), 0);
    errno = saved_errno;
    if (copied != static_cast<ssize_t>(to.iov_len)) return std::nullopt;
  } else {
    copy_unchecked(reinterpret_cast<char*>(ends.data()), address, size);
    copy_unchecked(reinterpret_cast<char*>(ends.data()) + size, last, size);
  }
  std::uint64_t hash = 0;
  for (const std::uint64_t word : ends) hash = mix(hash, word);
  return static_cast<std::uint32_t>(hash);
}

bool peer_can_write(const Region& region) {
  return (region.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND)) != 0;
}

// The same bytes can be registered twice, once to send from and once for the peer to write to.
bool open_through_another_region(const Ledger& ledger, const Request& send) {
  return std::ranges::any_of(ledger.live(), [&](const Object* object) {
    const auto* region = std::get_if<Region>(&object->details);
    return region != nullptr && peer_can_write(*region) && region->address < send.address + send.length &&
           send.address < region->address + region->length;
  });
}

void watch(Inspection& inspection, const QueuePair& qp, const ibv_sge& entry, Request& request) {
  const auto& region = request.mr->as<Region>();
  const std::uint64_t offset = entry.addr - region.start;
  if (entry.length == 0 || offset > region.length || entry.length > region.length - offset) return;
  // The device itself may write there.
  if (peer_can_write(region) || !region.in_memory) return;
  if (entry.addr < qp.last_receive_end && qp.last_receive_start < entry.addr + entry.length) return;
  if (const auto print = fingerprint(inspection, region.address + offset, entry.length)) {
    request.address = region.address + offset;
    request.length = entry.length;
    request.fingerprint = *print;
  }
}

// Runs after the tracker that queued these requests.
void watch_sends(Inspection& inspection) {
  auto& qp = inspection.subject().as<QueuePair>();
  if (inspection.open.requests == 0) return;
  std::uint32_t index = qp.sends.size() - inspection.open.requests;
  for (const auto* wr = std::get<1>(inspection.call.args<Op::ibv_post_send>()); wr != nullptr;
       wr = wr->next) {
    Request& request = qp.sends[index++];
    if (!request.signalled || !request.mr || !sends_data(*wr)) continue;
    const std::uint32_t count = qp.sends_posted++;
    if (count < sampling_period || count % sampling_period == 0)
      watch(inspection, qp, wr->sg_list[0], request);
  }
}

void compare_buffer(Inspection& inspection, Object& qp, const ibv_wc& /*completion*/, const Request* send) {
  // A reply shows that the data has left, and the buffer may be used again.
  if (send == nullptr || send->mr->dead() || send->receives_before != qp.as<QueuePair>().receives_completed)
    return;
  const auto print = fingerprint(inspection, send->address, send->length);
  if (!print || *print == send->fingerprint || open_through_another_region(inspection.records.ledger, *send))
    return;
  inspection.warn("buffer-changed", {send->mr.get(), &qp},
                  "a buffer in {} changed between its ibv_post_send on {} and the completion", *send->mr, qp);
}

}  // namespace

void buffer_changes(Table& table) {
  table.track_before({Op::ibv_post_send}, watch_sends);
  table.on_completion.push_back(compare_buffer);
}

}  // namespace verbstorm::checks::rules
