#include "sim/host/monitor.hpp"

#include <fmt/format.h>

#include <array>

#include "sim/core/failure.hpp"
#include "sim/host/sockets.hpp"
#include "sim/host/wait.hpp"

namespace verbstorm::host {
namespace {

bool mentions(const std::string& reply, std::string_view text) {
  return reply.find(text) != std::string::npos;
}

}  // namespace

Monitor::Monitor(Descriptor socket) : socket_(std::move(socket)) {
  execute("qmp_capabilities");
}

void Monitor::save(int file) {
  execute("migrate-set-parameters", R"({"max-bandwidth": 100000000000})");
  execute("stop");
  try {
    migrate("migrate", file);
  } catch (const RigBroke&) {
    execute("cont");
    throw;
  }
  execute("cont");
}

void Monitor::restore(int file) {
  migrate("migrate-incoming", file);
  execute("cont");
}

void Monitor::migrate(const std::string& command, int file) {
  execute("getfd", R"({"fdname": "state"})", file);
  execute(command, R"({"uri": "fd:state"})");
  std::string reply;
  wait_until(std::chrono::minutes(5), [&] {
    reply = execute("query-migrate");
    return mentions(reply, R"("completed")") || mentions(reply, R"("failed")");
  });
  if (!mentions(reply, R"("completed")")) throw RigBroke("QEMU's " + command + " did not complete: " + reply);
  // The machine's own state changes a moment after the migration's.
  wait_until(std::chrono::seconds(10),
             [this] { return !mentions(execute("query-status"), "finish-migrate"); });
}

// Each reply is a line. The greeting and events come in between.
std::string Monitor::execute(const std::string& command, const std::string& arguments, int descriptor) {
  const std::string request = fmt::format(R"({{"execute": "{}", "arguments": {}}})", command, arguments);
  send_with_descriptors(socket_.get(), request,
                        descriptor < 0 ? std::vector<int>{} : std::vector{descriptor});
  for (;;) {
    std::string line = read_line();
    if (line.starts_with(R"({"return")")) return line;
    if (line.starts_with(R"({"error")")) throw RigBroke(fmt::format("QEMU refused {}: {}", command, line));
  }
}

std::string Monitor::read_line() {
  while (!mentions(received_, "\n")) {
    std::array<char, 4096> block;
    const ssize_t size = ::read(socket_.get(), block.data(), block.size());
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) throw RigBroke("QEMU does not answer");
    received_.append(block.data(), static_cast<std::size_t>(size));
  }
  std::string line = received_.substr(0, received_.find('\n') + 1);
  received_.erase(0, line.size());
  return line;
}

}  // namespace verbstorm::host
