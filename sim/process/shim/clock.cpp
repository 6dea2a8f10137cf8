// Virtual time, by every way that a program has of asking for it.
#include <elf.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <ctime>

#include "sim/process/shim/shim.hpp"

namespace verbstorm::process::shim {
namespace {

constexpr std::int64_t reading_ns = 20;
// A thread that reads the clock this often with no other call is waiting for time to pass.
constexpr std::uint32_t most_readings = 64;

int get_time(clockid_t clock, timespec* time) {
  const std::int64_t now = clock_start_ns(clock) + read_clock();
  *time = {now / second_ns, now % second_ns};
  return 0;
}

int get_time_of_day(timeval* time, struct timezone* zone) {
  const std::int64_t now = realtime_start_ns + read_clock();
  if (time != nullptr) *time = {now / second_ns, now % second_ns / 1000};
  if (zone != nullptr) *zone = {};
  return 0;
}

bool same_text(const char* one, const char* other) {
  while (*one != '\0' && *one == *other) ++one, ++other;
  return *one == *other;
}

unsigned char* emit(unsigned char* code, std::uint64_t bytes, int count) {
  for (; count > 0; --count, bytes >>= 8) *code++ = static_cast<unsigned char>(bytes);
  return code;
}

// The vDSO's functions begin at least 16 bytes apart.
void redirect(const char* name, unsigned char* code) {
  const auto to_system_call = [&](const char* wanted, std::uint64_t number) {
    // mov $number, %eax; syscall; ret
    if (same_text(name, wanted)) emit(emit(code, 0xb8 | number << 8, 5), 0xc3050f, 3);
  };
  to_system_call("__vdso_time", SYS_time);
  to_system_call("__vdso_clock_getres", SYS_clock_getres);
  to_system_call("__vdso_getcpu", SYS_getcpu);
  // mov $-ENOSYS, %rax; ret
  if (same_text(name, "__vdso_getrandom")) emit(code, 0xc3'ffffffda'c0c748, 8);
  const auto to_function = [&](const char* wanted, Word function) {
    // movabs $function, %rax; jmp *%rax
    if (same_text(name, wanted))
      emit(emit(emit(code, 0xb848, 2), static_cast<std::uint64_t>(function), 8), 0xe0ff, 2);
  };
  to_function("__vdso_clock_gettime", word(get_time));
  to_function("__vdso_gettimeofday", word(get_time_of_day));
}

}  // namespace

std::int64_t read_clock() {
  if (++self.clock_readings >= most_readings + self.mailbox->free_polls) visit(Request::idle);
  return shared->clock_ns += reading_ns;
}

Word tell_time(const SystemCall& call) {
  if (call.number == SYS_clock_gettime)
    return get_time(static_cast<clockid_t>(call.args[0]), pointer<timespec>(call.args[1]));
  if (call.number == SYS_clock_getres) {
    if (call.args[1] != 0) *pointer<timespec>(call.args[1]) = {0, 1};
    return 0;
  }
  if (call.number == SYS_gettimeofday)
    return get_time_of_day(pointer<timeval>(call.args[0]), pointer<struct timezone>(call.args[1]));
  const time_t now = (realtime_start_ns + read_clock()) / second_ns;
  if (call.args[0] != 0) *pointer<time_t>(call.args[0]) = now;
  return now;
}

bool redirect_vdso(Word image) {
  if (image == 0) return true;
  const auto& header = *pointer<const Elf64_Ehdr>(image);
  const auto* sections = pointer<const Elf64_Shdr>(image + word(header.e_shoff));
  const Word size = word(sections + header.e_shnum) - image;
  if (kernel(SYS_mprotect, image, size, PROT_READ | PROT_WRITE) != 0) return false;
  for (const Elf64_Shdr* section = sections; section != sections + header.e_shnum; ++section) {
    if (section->sh_type != SHT_DYNSYM) continue;
    const auto* symbols = pointer<const Elf64_Sym>(image + word(section->sh_offset));
    const char* names = pointer<const char>(image + word(sections[section->sh_link].sh_offset));
    for (std::size_t index = 0; index < section->sh_size / sizeof(Elf64_Sym); ++index)
      redirect(names + symbols[index].st_name, pointer<unsigned char>(image + word(symbols[index].st_value)));
  }
  return kernel(SYS_mprotect, image, size, PROT_READ | PROT_EXEC) == 0;
}

// The counter runs at 1 GHz.
bool emulate_counter(ucontext_t& context) {
  greg_t* registers = context.uc_mcontext.gregs;
  const auto* code = pointer<const unsigned char>(registers[REG_RIP]);
  if (code[0] != 0x0f) return false;
  const bool with_processor = code[1] == 0x01 && code[2] == 0xf9;
  if (code[1] != 0x31 && !with_processor) return false;
  self.clock_readings += 7;  // A trap takes so long that a wait by this clock has to make do with fewer.
  const std::int64_t count = monotonic_start_ns + read_clock();
  registers[REG_RAX] = count & 0xffffffff;
  registers[REG_RDX] = count >> 32;
  if (with_processor) registers[REG_RCX] = 0;
  registers[REG_RIP] += with_processor ? 3 : 2;
  return true;
}

}  // namespace verbstorm::process::shim
