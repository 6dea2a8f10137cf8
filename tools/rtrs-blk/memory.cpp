#include "tools/rtrs-blk/memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "tools/rtrs-blk/console.hpp"

namespace verbstorm::blk {
namespace {

constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();
// Two paths, and the successor of one that is closing.
constexpr std::size_t wanted_paths = 3;

std::size_t machine_page() {
  return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

// CAP_IPC_LOCK lifts the limit, but not inside a user namespace. So the kernel is asked, with a lock of more
// than the limit that touches no page.
std::size_t lockable_memory() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
  const std::size_t size = limit.rlim_cur + machine_page();
  void* const range = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return limit.rlim_cur;
  const bool exempt = ::mlock2(range, size, MLOCK_ONFAULT) == 0;
  ::munmap(range, size);
  return exempt ? unlimited : limit.rlim_cur;
}

std::size_t chunk_memory(const rtrs::ServerOptions& options) {
  return options.queue_depth * options.chunk_size;
}

// With always_invalidate each chunk is registered twice. The rest is for messages.
std::size_t locked_by_a_path(const rtrs::ServerOptions& options) {
  return chunk_memory(options) * (options.always_invalidate ? 2 : 1) + options.queue_depth * 256 +
         8 * machine_page();
}

}  // namespace

void fit_into_memory(rtrs::ServerOptions& options, bool depth_is_fixed) {
  const std::size_t lockable = lockable_memory();
  const auto paths = [&] {
    return std::min(options.max_memory / chunk_memory(options), lockable / locked_by_a_path(options));
  };
  const auto shortage = [&] {
    if (lockable < locked_by_a_path(options)) {
      return fmt::format("at queue depth {} a path locks {} KiB, and \"ulimit -l\" is {}",
                         options.queue_depth, locked_by_a_path(options) >> 10, lockable >> 10);
    }
    return fmt::format("at queue depth {} a path takes {}, and --max-memory is {}", options.queue_depth,
                       format_size(chunk_memory(options)), format_size(options.max_memory));
  };
  if (paths() == 0 && !depth_is_fixed) {
    const std::string reason = shortage();
    while (options.queue_depth > 1 && paths() < wanted_paths) options.queue_depth /= 2;
    if (paths() > 0) say(fmt::format("{}; using queue depth {}", reason, options.queue_depth));
  }
  if (paths() == 0) throw BadInput(shortage() + ": raise that, or lower --queue-depth or --chunk-size");

  if (paths() < options.max_memory / chunk_memory(options)) {
    options.max_memory = paths() * chunk_memory(options);
    say(fmt::format("\"ulimit -l\" lowers --max-memory to {}", format_size(options.max_memory)));
  }
}

}  // namespace verbstorm::blk
