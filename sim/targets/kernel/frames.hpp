#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/stack.hpp"

namespace verbstorm::kernel {

// As the kernel prints a place in its code: "create_qp.isra.0+0x5c/0x110 [rtrs_core]".
struct Symbol {
  std::string name;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::string module;  // "vmlinux" for the kernel itself.

  [[nodiscard]] std::string function() const { return name.substr(0, name.find('.')); }
};
std::optional<Symbol> parse_symbol(std::string_view text);

// Of the kernel that a tree from the script kernel-modules is for.
std::string release_of(const std::filesystem::path& tree);

// Gives symbols their source lines, and tells the modules under test from the rest.
class Sources {
 public:
  // `tree` is a folder from the script kernel-modules, or empty.
  Sources(std::filesystem::path tree, std::vector<std::string> under_test)
      : tree_(std::move(tree)), under_test_(std::move(under_test)) {}

  // Innermost first. None for what is no symbol, or is one of verbstorm.ko. Unless `exact`, the symbol is the
  // place to which a call returns.
  const std::vector<Frame>& frames(const std::string& text, bool exact = false);

 private:
  std::filesystem::path tree_;
  std::vector<std::string> under_test_;
  std::map<std::pair<std::string, bool>, std::vector<Frame>> known_;
};

}  // namespace verbstorm::kernel
