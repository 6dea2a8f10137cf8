#include "sim/targets/program/search/unit_tests.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"
#include "sim/run/worker.hpp"

namespace verbstorm::exec {

std::vector<std::string> list_unit_tests(std::vector<std::string> command) {
  const bool with_disabled = std::ranges::count(command, "--gtest_also_run_disabled_tests") != 0;
  command.emplace_back("--gtest_list_tests");
  const run::MemoryFile listing;
  run::Worker lister([&] {
    ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
    ::dup2(listing.descriptor(), STDOUT_FILENO);
    ::execvp(command.front().c_str(), host::c_strings(command).data());
  });
  const bool ended = lister.ends_within(std::chrono::seconds(30));
  const bool listed = lister.reap() == 0 && ended;

  std::vector<std::string> tests;
  std::istringstream lines(listing.contents());
  std::string suite;
  for (std::string line; listed && std::getline(lines, line);) {
    std::string word;
    std::istringstream(line) >> word;
    if (!line.starts_with("  ")) {
      suite = word.ends_with('.') ? word : "";
    } else if (const std::string test = suite + word; !suite.empty()) {
      const bool disabled = test.starts_with("DISABLED_") || test.find(".DISABLED_") != std::string::npos ||
                            test.find("/DISABLED_") != std::string::npos;
      if (with_disabled || !disabled) tests.push_back(test);
    }
  }
  if (tests.empty())
    throw BadInput(
        fmt::format("{} lists no tests; is it a GoogleTest program, and does its --gtest_filter match any?",
                    command.front()));
  return tests;
}

std::vector<std::string> command_for_test(std::vector<std::string> command, const std::string& test) {
  std::erase_if(command, [](const std::string& word) { return word.starts_with("--gtest_filter="); });
  command.push_back("--gtest_filter=" + test);
  return command;
}

}  // namespace verbstorm::exec
