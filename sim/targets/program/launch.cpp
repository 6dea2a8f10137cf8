#include "sim/targets/program/launch.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/process/simulation.hpp"
#include "sim/targets/program/shared/board.hpp"

namespace verbstorm::exec {
namespace {

constexpr const char* rxe_variable = "VERBSTORM_RXE_ADDR";
constexpr const char* siw_variable = "VERBSTORM_SIW_ADDR";

std::string address_in(const Launch& launch, const char* variable) {
  if (!launch.address.empty()) return launch.address;
  const char* address = launch.simulated() ? process::host_address : std::getenv(variable);
  if (address == nullptr)
    throw BadInput(fmt::format("set {} to the address of this machine's device", variable));
  return address;
}

std::string with_address(const Launch& launch, std::string text) {
  const auto replace = [&](const std::string& name, const char* variable) {
    for (std::size_t at = 0; (at = text.find(name, at)) != std::string::npos;)
      text.replace(at, name.size(), address_in(launch, variable));
  };
  replace("{addr}", launch.backend == Backend::siw ? siw_variable : rxe_variable);
  for (const char* variable : {rxe_variable, siw_variable}) {
    replace(fmt::format("${{{}}}", variable), variable);
    replace(fmt::format("${}", variable), variable);
  }
  return text;
}

std::string preloadable(std::string_view name, const std::filesystem::path& folder) {
  const std::filesystem::path library = library_folder() / name;
  if (!std::filesystem::exists(library))
    throw RigBroke(library.string() + " is missing from this installation");
  if (library.string().find_first_of(" :") == std::string::npos) return library;
  // LD_PRELOAD has no way to quote these.
  std::filesystem::create_symlink(library, folder / name);
  return folder / name;
}

}  // namespace

bool Launch::needs_network() const {
  return std::ranges::any_of(faults, [](const faults::Fault& fault) {
    const auto* crash = std::get_if<faults::Crash>(&fault.action);
    return crash != nullptr ? crash->silent : faults::comes_from_outside(fault.action);
  });
}

std::vector<std::string> program_command(const Launch& launch) {
  std::vector<std::string> command = launch.command;
  if (launch.server.empty()) return command;
  for (std::string& word : command) word = with_address(launch, word);
  return command;
}

std::vector<std::string> server_command(const Launch& launch) {
  const std::string line = with_address(launch, launch.server);
  std::istringstream stream(line);
  std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  // To start a shell takes a fifth of a simulated run.
  const bool plain = line.find_first_of("|&;<>()$`\\\"'*?[#~{!\n") == std::string::npos && !words.empty() &&
                     words.front().find('=') == std::string::npos && words.front() != "exec" &&
                     words.front() != "exit";
  return plain ? words : std::vector<std::string>{"sh", "-c", line};
}

std::vector<std::string> environment_for(const Launch& launch, const std::filesystem::path& folder) {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    if (const std::size_t equals = setting.find('='); equals != std::string_view::npos)
      variables.emplace(setting.substr(0, equals), setting.substr(equals + 1));
  }
  const auto prepend = [&](const char* variable, const std::string& value) {
    std::string& old = variables[variable];
    old = old.empty() ? value : value + ":" + old;
  };
  variables[folder_variable] = folder;
  if (!launch.address.empty())
    variables[launch.backend == Backend::siw ? siw_variable : rxe_variable] = launch.address;
  if (launch.simulated()) {
    prepend("LD_PRELOAD", preloadable(process::shim_name, folder));
    variables[rxe_variable] = variables[siw_variable] = process::host_address;
    // By this the C library would learn which of the host's processors it is on.
    prepend("GLIBC_TUNABLES", "glibc.pthread.rseq=0");
    // The leak check stops the process with ptrace.
    variables["ASAN_OPTIONS"] += ":detect_leaks=0";
  }
  prepend("LD_PRELOAD",
          preloadable(fmt::format("{}{}.so", preload_name, launch.has_fixture ? "-testing" : ""), folder));
  // AddressSanitizer's runtime refuses to come second, though nothing that it needs is taken from it.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  // In a sanitized build of the bench, the preload library needs that runtime in every process.
  for (const char* symbol : {"__asan_init", "__tsan_init"}) {
    Dl_info runtime{};
    const void* address = ::dlsym(RTLD_DEFAULT, symbol);
    if (address == nullptr || ::dladdr(address, &runtime) == 0) continue;
    prepend("LD_PRELOAD", runtime.dli_fname);
    prepend("ASAN_OPTIONS", "detect_leaks=0");
  }
  std::vector<std::string> settings;
  settings.reserve(variables.size());
  for (const auto& [name, value] : variables) settings.push_back(fmt::format("{}={}", name, value));
  return settings;
}

}  // namespace verbstorm::exec
