#pragma once

#include <string>
#include <vector>

// A GoogleTest program, taken test by test.
namespace verbstorm::exec {

// Those that the command would run, as "Suite.Test". Throws BadInput if there is none.
std::vector<std::string> list_unit_tests(std::vector<std::string> command);

// The command that runs that one alone.
std::vector<std::string> command_for_test(std::vector<std::string> command, const std::string& test);

}  // namespace verbstorm::exec
