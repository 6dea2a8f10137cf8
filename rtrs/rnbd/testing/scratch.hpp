#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <thread>

namespace rtrs::rnbd::testing {

inline std::span<std::byte> bytes(std::string& text) {
  return std::as_writable_bytes(std::span(text));
}

template <typename Condition>
[[nodiscard]] bool eventually(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// A temporary folder with "export" in it, and the controls of sync_gate.cpp.
class Scratch {
 public:
  explicit Scratch(const std::filesystem::path& parent = ::testing::TempDir()) {
    std::string pattern = parent / "rnbd-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
    root_ = pattern;
    std::filesystem::create_directory(exported());
    ::setenv("SYNC_GATE", root_.c_str(), 1);
  }
  ~Scratch() {
    ::unsetenv("SYNC_GATE");
    std::filesystem::remove_all(root_);
  }

  [[nodiscard]] std::filesystem::path exported() const { return root_ / "export"; }
  void put(const std::string& name, const std::string& contents) const {
    std::ofstream(exported() / name, std::ios::binary) << contents;
  }
  [[nodiscard]] std::string get(const std::string& name) const {
    std::ifstream file(exported() / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  void hold_syncs() const { put("../hold", ""); }
  [[nodiscard]] bool a_sync_is_held() const {
    return eventually([this] { return std::filesystem::remove(root_ / "held"); });
  }
  void release_syncs() const { std::filesystem::remove(root_ / "hold"); }
  void fail_next_sync() const { put("../fail", ""); }
  [[nodiscard]] std::size_t syncs() const { return get("../calls").size(); }

  void stall_next_write() const { put("../stall", ""); }
  [[nodiscard]] bool a_write_is_stalled() const {
    return eventually([this] { return std::filesystem::exists(root_ / "stalled"); });
  }
  void release_write() const { std::filesystem::remove(root_ / "stalled"); }

 private:
  std::filesystem::path root_;
};

}  // namespace rtrs::rnbd::testing
