#include "sim/targets/kernel/frames.hpp"

#include <algorithm>
#include <array>
#include <cinttypes>

#include "sim/core/file_frames.hpp"

namespace verbstorm::kernel {

std::optional<Symbol> parse_symbol(std::string_view text) {
  std::array<char, 256> name{};
  std::array<char, 64> module{"vmlinux"};
  Symbol symbol;
  // NOLINTNEXTLINE(cert-err34-c): the kernel wrote the numbers.
  if (std::sscanf(std::string(text).c_str(), " %255[A-Za-z0-9_.]+%" SCNx64 "/%" SCNx64 " [%63[A-Za-z0-9_]",
                  name.data(), &symbol.offset, &symbol.size, module.data()) < 3) {
    return std::nullopt;
  }
  symbol.name = name.data();
  symbol.module = module.data();
  return symbol;
}

std::string release_of(const std::filesystem::path& tree) {
  return std::filesystem::directory_iterator(tree / "lib/modules")->path().filename();
}

const std::vector<Frame>& Sources::frames(const std::string& text, bool exact) {
  const auto [entry, added] = known_.try_emplace({text, exact});
  std::vector<Frame>& frames = entry->second;
  const std::optional<Symbol> symbol = added ? parse_symbol(text) : std::nullopt;
  if (!symbol || symbol->module == "verbstorm") return frames;

  if (const std::filesystem::path file = tree_ / "debug" / symbol->module; !tree_.empty() && exists(file)) {
    frames = symbolise_in_module(file, symbol->name, symbol->size,
                                 symbol->offset - (exact || symbol->offset == 0 ? 0 : 1));
  }
  if (frames.empty()) frames.emplace_back();
  frames.back().function = symbol->function();
  const bool tested = std::ranges::find(under_test_, symbol->module) != under_test_.end();
  for (Frame& frame : frames) {
    // What was inlined from the kernel's own headers is not the module's code.
    const std::size_t header = std::min(frame.file.find("/arch/x86/include/"), frame.file.find("/include/"));
    if (header != std::string::npos) frame.file.erase(0, header + 1);
    frame.home = tested && (header == std::string::npos || &frame == &frames.back())
                     ? Frame::Home::module_under_test
                     : Frame::Home::rest_of_kernel;
    frame.module = symbol->module;
    frame.offset = symbol->offset;
  }
  return frames;
}

}  // namespace verbstorm::kernel
