#include "sim/guest/monitor.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "sim/core/failure.hpp"
#include "sim/host/sockets.hpp"
#include "sim/host/wait.hpp"

namespace verbstorm::host {

Monitor::Monitor(Descriptor socket) : socket_(std::move(socket)) {
  execute("qmp_capabilities");
}

void Monitor::save(int file) {
  execute("migrate-set-parameters", {{"max-bandwidth", 100'000'000'000}});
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
  execute("getfd", {{"fdname", "state"}}, file);
  execute(command, {{"uri", "fd:state"}});
  nlohmann::json reply;
  wait_until(std::chrono::minutes(5), [&] {
    reply = execute("query-migrate");
    return reply["status"] == "completed" || reply["status"] == "failed";
  });
  if (reply["status"] != "completed")
    throw RigBroke("QEMU's " + command + " did not complete: " + reply.dump());
  // The machine's own state changes a moment after the migration's.
  wait_until(std::chrono::seconds(10),
             [this] { return execute("query-status")["status"] != "finish-migrate"; });
}

// Each reply is a line. The greeting and events come in between.
nlohmann::json Monitor::execute(const std::string& command, const nlohmann::json& arguments, int descriptor) {
  send_with_descriptors(socket_.get(), nlohmann::json{{"execute", command}, {"arguments", arguments}}.dump(),
                        descriptor < 0 ? std::vector<int>{} : std::vector{descriptor});
  for (;;) {
    const auto message = nlohmann::json::parse(read_line(), nullptr, false);
    if (message.contains("return")) return message["return"];
    if (message.contains("error"))
      throw RigBroke(fmt::format("QEMU refused {}: {}", command, message["error"].dump()));
  }
}

nlohmann::json Monitor::execute(const std::string& command) {
  return execute(command, nlohmann::json::object());
}

std::string Monitor::read_line() {
  while (received_.find('\n') == std::string::npos) {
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
