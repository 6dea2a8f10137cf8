#include "tools/rtrs-blk/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

namespace verbstorm::blk {
namespace {

constexpr double mebibyte = 1 << 20;
constexpr std::chrono::milliseconds quiet_start{500};
constexpr const char* wipe_line = "\r\033[K";

std::atomic<bool> progress_shown{false};

void wipe_progress() {
  if (progress_shown.exchange(false)) std::fputs(wipe_line, stderr);
}

}  // namespace

void say(std::string_view message) {
  wipe_progress();
  std::fputs(fmt::format("rtrs-blk: {}\n", message).c_str(), stderr);
}

Progress::~Progress() {
  wipe_progress();
}

void Progress::show(std::uint64_t done) const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  if (elapsed < quiet_start || ::isatty(STDERR_FILENO) == 0) return;
  const double mebibytes = static_cast<double>(done) / mebibyte;
  std::string line = fmt::format("{}{:.0f} MiB", wipe_line, mebibytes);
  if (total_ > 0) {
    const double total = static_cast<double>(*total_) / mebibyte;
    line += fmt::format(" of {:.0f} ({:.0f}%)", total, 100 * mebibytes / total);
  }
  line += fmt::format(", {:.1f} MiB/s", mebibytes / elapsed.count());
  std::fputs(line.c_str(), stderr);
  progress_shown = true;
}

}  // namespace verbstorm::blk
