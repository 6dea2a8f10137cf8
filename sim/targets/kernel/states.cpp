#include "sim/targets/kernel/states.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <condition_variable>

#include "sim/host/system.hpp"

namespace verbstorm::kernel {

StateWatch::StateWatch(std::vector<std::string> patterns, std::function<void(const std::string&)> tell)
    : patterns_(std::move(patterns)), tell_(std::move(tell)), thread_([this](const std::stop_token& stop) {
        std::mutex unshared;
        std::unique_lock lock(unshared);
        std::condition_variable_any stopped;
        while (!stopped.wait_for(lock, stop, std::chrono::milliseconds(50),
                                 [&] { return stop.stop_requested(); }))
          look();
      }) {}

void StateWatch::look() {
  std::map<std::string, std::string> now;
  for (const std::string& pattern : patterns_) {
    glob_t found{};
    ::glob(pattern.c_str(), 0, nullptr, &found);
    for (const char* file : std::span(found.gl_pathv, found.gl_pathc)) {
      if (std::string state = host::read_setting(file); !state.empty()) now[file] = std::move(state);
    }
    ::globfree(&found);
  }
  const auto tell = [this](const std::filesystem::path& file, std::string_view state) {
    tell_(fmt::format("{} is {}", file.parent_path().filename().string(), state));
  };
  for (const auto& [file, state] : states_) {
    if (!now.contains(file)) tell(file, "gone");
  }
  for (const auto& [file, state] : now) {
    if (states_[file] != state) tell(file, state);
  }
  states_ = std::move(now);
}

}  // namespace verbstorm::kernel
