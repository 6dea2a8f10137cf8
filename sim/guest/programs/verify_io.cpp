// verify-io FILE: direct IO on a device or a file, for a kernel target's `io` command. It writes a region
// that no earlier call of this run has touched, and reads back that and every region that was written whole
// before. A write that failed may land at any later time, so its region is never used again.
//
// Exits 0, 1 if a request failed, or 65 if a read gave other bytes than were written.

#include <fcntl.h>
#include <sysexits.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "sim/core/random.hpp"
#include "sim/host/system.hpp"

namespace verbstorm {
namespace {

// Transports send a small request inline, and register memory for a large one. They are in flight together.
constexpr std::array<std::size_t, 3> sizes{4096, 8192, 36864};
constexpr std::size_t region_size = 65536;
constexpr std::size_t most_regions = 256;

struct alignas(4096) Buffer {
  std::array<std::uint64_t, region_size / sizeof(std::uint64_t)> words;
};

// 0 stands for a region whose write did not succeed.
using Seeds = std::vector<std::uint64_t>;

class Verifier {
 public:
  explicit Verifier(int file) : file_(file) {}

  // Returns the exit status so far.
  int transfer(std::size_t region, std::uint64_t seed, bool write) {
    std::vector<std::jthread> threads;
    std::size_t offset = region * region_size;
    for (const std::size_t size : sizes) {
      threads.emplace_back([=, this] { request(offset, size, seed, write); });
      offset += size;
    }
    threads.clear();
    return wrong_ ? EX_DATAERR : failed_ ? 1 : 0;
  }

 private:
  void request(std::size_t offset, std::size_t size, std::uint64_t seed, bool write) {
    Buffer buffer;
    const std::size_t count = size / sizeof(std::uint64_t);
    const auto expected = [&](std::size_t word) { return seed + (offset + word) * 0x9e3779b97f4a7c15U; };
    for (std::size_t word = 0; word < count; ++word) buffer.words[word] = write ? expected(word) : 0;
    const auto place = static_cast<off_t>(offset);
    const ssize_t moved =
        write ? ::pwrite(file_, &buffer, size, place) : ::pread(file_, &buffer, size, place);
    if (moved != static_cast<ssize_t>(size)) {
      std::printf("a %s of %zu bytes at %zu failed: %s\n", write ? "write" : "read", size, offset,
                  moved < 0 ? std::strerror(errno) : "it was cut short");
      failed_ = true;
      return;
    }
    for (std::size_t word = 0; word < count; ++word) {
      if (buffer.words[word] == expected(word)) continue;
      std::printf("a read of %zu bytes at %zu differs from what was written, from its byte %zu on\n", size,
                  offset, word * sizeof(std::uint64_t));
      wrong_ = true;
      return;
    }
  }

  int file_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> wrong_ = false;
};

int verify(const char* path, const char* scratch) {
  const host::Descriptor notes(::open((std::string(scratch) + "/verify-io").c_str(), O_RDWR | O_CREAT, 0600));
  const int creating = std::string_view(path).starts_with("/dev/") ? 0 : O_CREAT;
  const host::Descriptor file(::open(path, O_RDWR | O_DIRECT | creating, 0600));
  if (!notes || !file) {
    std::printf("cannot open %s: %s\n", notes ? path : scratch, std::strerror(errno));
    return 1;
  }
  Seeds seeds(most_regions);
  const ssize_t known = ::read(notes.get(), seeds.data(), seeds.size() * sizeof seeds[0]);
  seeds.resize(static_cast<std::size_t>(std::max<ssize_t>(known, 0)) / sizeof seeds[0]);
  const auto note = [&](std::uint64_t seed) {
    seeds.back() = seed;
    const auto place = static_cast<off_t>((seeds.size() - 1) * sizeof seed);
    return ::pwrite(notes.get(), &seed, sizeof seed, place) == sizeof seed;
  };

  Verifier verifier(file.get());
  int status = 0;
  if (seeds.size() < most_regions) {
    seeds.emplace_back();
    const auto now = static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
    const std::uint64_t seed = mix(now, seeds.size()) | 1;
    if (!note(0) || verifier.transfer(seeds.size() - 1, seed, true) != 0 || !note(seed)) return 1;
  }
  for (std::size_t region = 0; region < seeds.size(); ++region) {
    if (seeds[region] != 0) status = verifier.transfer(region, seeds[region], false);
  }
  return status;
}

}  // namespace
}  // namespace verbstorm

int main(int argc, char** argv) {
  const char* scratch = std::getenv("VERBSTORM_SCRATCH");
  if (argc == 2 && scratch != nullptr) return verbstorm::verify(argv[1], scratch);
  std::puts("usage, in a command of a kernel target: verify-io FILE");
  return 2;
}
