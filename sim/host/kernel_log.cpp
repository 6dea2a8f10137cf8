#include "sim/host/kernel_log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>

#include "sim/core/failure.hpp"

namespace verbstorm::host {
namespace {

constexpr std::size_t max_complaint_lines = 120;

// How the kernel's reports of its own bugs begin. A driver's errors about a connection are not among them.
constexpr std::string_view openings[] = {
    "WARNING: ",
    "BUG: ",
    "Kernel panic",
    "Oops",
    "kernel BUG at ",
    "general protection fault",
    "UBSAN: ",
    "refcount_t: ",
    "list_add corruption",
    "list_add double add",
    "list_del corruption",
    "INFO: task ",
    "watchdog: BUG: ",
    "rcu: INFO: ",
    "unregister_netdevice: waiting for",
};

}  // namespace

KernelLog::KernelLog() : log_(::open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (!log_) throw CannotRun(std::string("cannot read the kernel's log: ") + std::strerror(errno));
  ::lseek(log_.get(), 0, SEEK_END);
}

// A record may go on with lines about the device.
std::string KernelLog::read_records() {
  std::string records;
  std::array<char, 8192> buffer;
  for (;;) {
    const ssize_t size = ::read(log_.get(), buffer.data(), buffer.size());
    if (size < 0 && (errno == EPIPE || errno == EINTR)) continue;  // EPIPE: records were overwritten.
    if (size <= 0) return records;
    const std::string_view record(buffer.data(), static_cast<std::size_t>(size));
    (records += record.substr(0, record.find('\n'))) += '\n';
  }
}

std::vector<std::string> KernelLog::read() {
  std::vector<std::string> lines;
  std::istringstream records(read_records());
  for (std::string record; std::getline(records, record);)
    lines.push_back(record.substr(record.find(';') + 1));
  return lines;
}

// A report of the heap's checker begins "BUG CACHE (Tainted".
bool KernelLog::is_headline(std::string_view line) {
  return (line.starts_with("BUG ") && line.find("ainted") != std::string_view::npos) ||
         std::ranges::any_of(openings,
                             [line](std::string_view opening) { return line.starts_with(opening); });
}

std::optional<KernelComplaint> KernelLog::find_complaint(const std::vector<std::string>& lines) {
  auto line = std::ranges::find_if(lines, is_headline);
  if (line == lines.end()) return std::nullopt;
  KernelComplaint complaint{*line};
  for (; line != lines.end() && complaint.lines.size() < max_complaint_lines; ++line) {
    complaint.lines.push_back(*line);
    if (line->starts_with("---[ end trace")) break;
  }
  return complaint;
}

}  // namespace verbstorm::host
