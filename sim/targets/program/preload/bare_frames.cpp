// Stands in for the bench's usual symbolise(). Reading debug information would stop the program for long
// enough to change what it does, so a process notes only modules and offsets, and the launcher reads on.
#include <link.h>

#include <filesystem>
#include <span>

#include "sim/core/stack.hpp"

namespace verbstorm {
namespace {

int place_in_module(dl_phdr_info* module, std::size_t /*size*/, void* argument) {
  Frame& frame = *static_cast<Frame*>(argument);
  const std::uint64_t offset = frame.offset - module->dlpi_addr;
  for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || offset - segment.p_vaddr >= segment.p_memsz) continue;
    frame.offset = offset;
    std::error_code ignored;
    const std::string_view file = module->dlpi_name;
    if (file.empty()) {
      static const std::string program = std::filesystem::read_symlink("/proc/thread-self/exe", ignored);
      frame.module = program;
    } else {
      frame.module =
          file.find('/') != std::string_view::npos ? std::filesystem::absolute(file, ignored) : file;
    }
    return 1;
  }
  return 0;
}

}  // namespace

std::vector<Frame> symbolise(const RawStack& stack) {
  std::vector<Frame> frames;
  for (void* address : std::span(stack.addresses).first(stack.depth)) {
    Frame& frame =
        frames.emplace_back(Frame{.offset = reinterpret_cast<std::uintptr_t>(address) - 1});  // In the call.
    ::dl_iterate_phdr(place_in_module, &frame);
  }
  return frames;
}

}  // namespace verbstorm
