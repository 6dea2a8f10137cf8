#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "sim/core/file_frames.hpp"
#include "sim/core/stack.hpp"

namespace verbstorm {
namespace {

namespace fs = std::filesystem;

template <typename Value>
using Malloced = std::unique_ptr<Value, decltype([](void* memory) { std::free(memory); })>;

// libdw's standard search ends by asking a debuginfod server; this one stays on the disk.
int find_local_debuginfo(Dwfl_Module* module, void** user, const char* name, Dwarf_Addr base,
                         const char* file, const char* link, GElf_Word crc, char** found) {
  int descriptor = dwfl_build_id_find_debuginfo(module, user, name, base, file, link, crc, found);
  if (descriptor >= 0 || file == nullptr || link == nullptr) return descriptor;
  const fs::path folder = fs::path(file).parent_path();
  for (const fs::path& path : {folder / link, folder / ".debug" / link}) {
    if (path == file || (descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC)) < 0) continue;
    *found = ::strdup(path.c_str());
    return descriptor;
  }
  return -1;
}

// "rtrs::Connection::create_queues": the parameters would not fit a report.
std::string readable_name(const char* symbol) {
  if (symbol == nullptr) return {};
  const std::string plain(symbol, std::strcspn(symbol, "@."));  // Less its version, or ".cold".
  if (!plain.starts_with("_Z")) return plain;
  const Malloced<char> demangled(abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr));
  if (!demangled) return plain;
  std::string name = demangled.get();
  int depth = 0;
  for (std::size_t at = name.rfind(')') + 1; at-- > 0;) {
    depth += static_cast<int>(name[at] == ')') - static_cast<int>(name[at] == '(');
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string function_name(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  const char* linkage = dwarf_formstring(dwarf_attr_integrate(&die, DW_AT_linkage_name, &attribute));
  if (linkage != nullptr) return readable_name(linkage);
  const char* name = dwarf_diename(&die);
  return name != nullptr ? name : "";
}

// A relative path starts from a build folder that the reader knows nothing of.
std::string source_path(const char* recorded) {
  if (recorded == nullptr) return {};
  std::string path = fs::path(recorded).lexically_normal().string();
  while (path.starts_with("../")) path.erase(0, 3);
  return path;
}

Dwarf_Word number(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return value;
}

Dwarf_Die* find_compile_unit(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
  unit = nullptr;  // Clang writes no index of addresses.
  while ((unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr) {
    if (dwarf_haspc(unit, address - bias) > 0) break;
  }
  return unit;
}

// Collects the inlined calls that hold `address`, innermost first. dwarf_getscopes() would miss those in
// a lambda, whose entry lies inside that of a function with other addresses.
// NOLINTNEXTLINE(misc-no-recursion)
bool find_inlined(Dwarf_Die& scope, Dwarf_Addr address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  if (dwarf_child(&scope, &child) != 0) return false;
  do {
    const bool holds = dwarf_haspc(&child, address) > 0;
    const bool inlined = dwarf_tag(&child) == DW_TAG_inlined_subroutine;
    if ((holds || !inlined) && (find_inlined(child, address, calls) || holds)) {
      if (holds && inlined) calls.push_back(child);
      return true;
    }
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

std::vector<Frame> resolve(Dwfl_Module* module, Dwarf_Addr address) {
  Dwarf_Addr start = 0;
  const char* path = dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  Dwarf_Addr bias = 0;
  if (dwfl_module_getelf(module, &bias) != nullptr) start = bias;  // As addr2line counts.
  Frame frame{.module = path != nullptr ? path : "", .offset = address - start};
  std::vector<Frame> frames;
  if (Dwarf_Die* unit = find_compile_unit(module, address, bias)) {
    if (Dwarf_Line* line = dwarf_getsrc_die(unit, address - bias)) {
      frame.file = source_path(dwarf_linesrc(line, nullptr, nullptr));
      dwarf_lineno(line, &frame.line);
    }
    std::vector<Dwarf_Die> calls;
    Dwarf_Files* files = nullptr;
    if (dwarf_getsrcfiles(unit, &files, nullptr) == 0) find_inlined(*unit, address - bias, calls);
    for (Dwarf_Die& call : calls) {
      frame.function = function_name(call);
      frames.push_back(frame);
      frame.file = source_path(dwarf_filesrc(files, number(call, DW_AT_call_file), nullptr, nullptr));
      frame.line = static_cast<int>(number(call, DW_AT_call_line));
    }
  }
  GElf_Off within = 0;
  GElf_Sym symbol{};
  const char* name = dwfl_module_addrinfo(module, address, &within, &symbol, nullptr, nullptr, nullptr);
  // In a stripped file the nearest symbol is somebody else's.
  frame.function = name != nullptr && within < symbol.st_size ? readable_name(name) : "";
  frames.push_back(frame);
  return frames;
}

class Symboliser {
 public:
  std::vector<Frame> frames(const RawStack& stack) {
    const std::lock_guard guard(mutex_);
    std::vector<Frame> all;
    for (std::size_t index = 0; index < stack.depth; ++index) {
      const auto& more = at(reinterpret_cast<Dwarf_Addr>(stack.addresses.at(index)) - 1);  // In the call.
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }

 private:
  const std::vector<Frame>& at(Dwarf_Addr address) {
    std::vector<Frame>& known = cache_[address];
    if (!known.empty()) return known;
    Dwfl_Module* module = module_at(address);
    if (module == nullptr && session_ != nullptr) {  // Loaded since the last look.
      dwfl_report_begin(session_);
      dwfl_linux_proc_report(session_, ::getpid());
      dwfl_report_end(session_, nullptr, nullptr);
      module = module_at(address);
    }
    known = module != nullptr ? resolve(module, address) : std::vector{Frame{.offset = address}};
    return known;
  }

  Dwfl_Module* module_at(Dwarf_Addr address) {
    Dwfl_Module* module = dwfl_addrmodule(session_, address);
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    dwfl_module_info(module, nullptr, &start, &end, nullptr, nullptr, nullptr, nullptr);
    return address >= start && address < end ? module : nullptr;
  }

  static constexpr Dwfl_Callbacks callbacks{.find_elf = dwfl_linux_proc_find_elf,
                                            .find_debuginfo = find_local_debuginfo};
  std::mutex mutex_;
  Dwfl* session_ = dwfl_begin(&callbacks);
  std::map<Dwarf_Addr, std::vector<Frame>> cache_;
};

int find_no_debuginfo(Dwfl_Module* /*module*/, void** /*user*/, const char* /*name*/, Dwarf_Addr /*base*/,
                      const char* /*file*/, const char* /*link*/, GElf_Word /*crc*/, char** /*found*/) {
  return -1;
}

// At the addresses that the file itself gives. Null if it cannot be read.
Dwfl_Module* open_module(const std::string& path) {
  static constexpr Dwfl_Callbacks whole{.find_debuginfo = find_local_debuginfo};
  static constexpr Dwfl_Callbacks names_only{.find_debuginfo = find_no_debuginfo};
  // The C library's lines are in every stack, of use in none, and take a second to unpack.
  Dwfl* session =
      dwfl_begin(fs::path(path).filename().string().starts_with("libc.so") ? &names_only : &whole);
  Dwfl_Module* module = dwfl_report_elf(session, path.c_str(), path.c_str(), -1, 0, true);
  dwfl_report_end(session, nullptr, nullptr);
  if (module == nullptr) dwfl_end(session);
  return module;
}

using Session = std::unique_ptr<Dwfl, decltype([](Dwfl* session) { dwfl_end(session); })>;

Session read_maps(const std::string& maps) {
  static constexpr Dwfl_Callbacks callbacks{.find_elf = dwfl_linux_proc_find_elf,
                                            .find_debuginfo = find_no_debuginfo};
  Session session(dwfl_begin(&callbacks));
  if (std::FILE* file = std::fopen(maps.c_str(), "re")) {
    dwfl_linux_proc_maps_report(session.get(), file);
    std::fclose(file);
  }
  dwfl_report_end(session.get(), nullptr, nullptr);
  return session;
}

int note_frame(Dwfl_Frame* frame, void* argument) {
  RawStack& stack = *static_cast<RawStack*>(argument);
  Dwarf_Addr address = 0;
  bool interrupted = false;  // Then it is the instruction itself, not the one after it.
  if (!dwfl_frame_pc(frame, &address, &interrupted)) return DWARF_CB_ABORT;
  stack.addresses.at(stack.depth++) = reinterpret_cast<void*>(address + (interrupted ? 1 : 0));
  return stack.depth < stack.addresses.size() ? DWARF_CB_OK : DWARF_CB_ABORT;
}

struct Job {
  const RawStack& stack;
  std::vector<Frame> frames;
};

void* run_job(void* argument) {
  static auto* const symboliser = new Symboliser;  // Never destroyed: leaks are reported during exit.
  Job& job = *static_cast<Job*>(argument);
  job.frames = symboliser->frames(job.stack);
  return nullptr;
}

}  // namespace

std::vector<Frame> symbolise_from_files(const std::vector<Frame>& bare) {
  static auto& modules = *new std::map<std::string, Dwfl_Module*>;  // Kept open for the next stack.
  std::vector<Frame> all;
  for (const Frame& frame : bare) {
    const auto [known, added] = modules.try_emplace(frame.module);
    if (added && !frame.module.empty()) known->second = open_module(frame.module);
    const auto more = known->second != nullptr ? resolve(known->second, frame.offset) : std::vector{frame};
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

std::vector<Frame> symbolise_from_maps(const std::string& maps, const RawStack& stack) {
  const Session session = read_maps(maps);
  std::vector<Frame> bare;
  for (std::size_t index = 0; index < stack.depth; ++index) {
    Frame& frame = bare.emplace_back();
    frame.offset = reinterpret_cast<Dwarf_Addr>(stack.addresses.at(index)) - 1;  // In the call.
    Dwfl_Module* module = dwfl_addrmodule(session.get(), frame.offset);
    Dwarf_Addr bias = 0;
    if (module == nullptr || dwfl_module_getelf(module, &bias) == nullptr) continue;
    frame.module = dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    frame.offset -= bias;
  }
  return symbolise_from_files(bare);
}

std::vector<Frame> symbolise_in_module(const std::string& file, std::string_view function, std::uint64_t size,
                                       std::uint64_t offset) {
  static constexpr Dwfl_Callbacks callbacks{.find_debuginfo = find_no_debuginfo,
                                            .section_address = dwfl_offline_section_address};
  static auto& modules = *new std::map<std::string, Dwfl_Module*>;  // Kept open for the next stack.
  const auto [known, added] = modules.try_emplace(file);
  if (added) {
    Dwfl* session = dwfl_begin(&callbacks);
    known->second = dwfl_report_offline(session, file.c_str(), file.c_str(), -1);
    dwfl_report_end(session, nullptr, nullptr);
  }
  // The kernel counts a function's size up to the next symbol, so the largest that fits is the one.
  GElf_Addr best_start = 0;
  GElf_Xword best_size = 0;
  for (int index = dwfl_module_getsymtab(known->second); index-- > 0;) {
    GElf_Sym symbol{};
    GElf_Addr start = 0;
    const char* name =
        dwfl_module_getsym_info(known->second, index, &symbol, &start, nullptr, nullptr, nullptr);
    if (name == nullptr || function != name || symbol.st_size > size || symbol.st_size <= best_size) continue;
    best_start = start;
    best_size = symbol.st_size;
  }
  std::vector<Frame> frames =
      best_size != 0 ? resolve(known->second, best_start + offset) : std::vector<Frame>{};
  if (!frames.empty() && frames.front().file.empty()) frames.clear();
  return frames;
}

RawStack stack_of_thread(pid_t thread) {
  const Session session = read_maps("/proc/" + std::to_string(thread) + "/maps");
  RawStack stack;
  if (dwfl_linux_proc_attach(session.get(), thread, false) == 0)
    dwfl_getthread_frames(session.get(), thread, note_frame, &stack);
  return stack;
}

// libdw takes hundreds of KiB of stack, which a fiber or a signal handler lacks, so it gets a thread.
std::vector<Frame> symbolise(const RawStack& stack) {
  if (stack.depth == 0) return {};
  const int saved_errno = errno;
  Job job{.stack = stack};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{8} << 20);
  sigset_t all;
  sigfillset(&all);
  pthread_attr_setsigmask_np(&attributes, &all);
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, run_job, &job) == 0) {
    pthread_join(thread, nullptr);
  } else {
    run_job(&job);
  }
  pthread_attr_destroy(&attributes);
  errno = saved_errno;
  return std::move(job.frames);
}

}  // namespace verbstorm
