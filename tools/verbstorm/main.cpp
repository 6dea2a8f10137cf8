#include <fmt/core.h>

#include <map>

#include "sim/core/failure.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

struct Entry {
  const char* summary;
  void (*define)(cli::Command&);
};

std::map<std::string, Entry>& subcommands() {
  static std::map<std::string, Entry> all;
  return all;
}

std::vector<std::string> arguments;

void define_all(cli::Command& root) {
  root.example("verbstorm run scenarios/connect\nverbstorm fuzz --time 30s\nverbstorm exec -- ./my-test");
  for (const auto& [name, entry] : subcommands()) {
    cli::Command command = root.subcommand(name, entry.summary);
    entry.define(command);
  }
}

}  // namespace

Subcommand::Subcommand(const char* name, const char* summary, void (*define)(cli::Command&)) {
  subcommands().emplace(name, Entry{summary, define});
}

std::vector<std::string>& own_arguments() {
  return arguments;
}

}  // namespace verbstorm::tools

int main(int argc, char** argv) {
  using namespace verbstorm;
  tools::arguments.assign(argv, argv + argc);
  try {
    return cli::run(
        {"verbstorm", VERBSTORM_VERSION,
         "Breaks RDMA connections on purpose, on machines with no RDMA hardware.", tools::define_all},
        argc, argv);
  } catch (const Failure& failure) {
    fmt::print(stderr, "verbstorm: {}\n", failure.what());
    return static_cast<int>(failure.status());
  } catch (const std::exception& error) {
    fmt::print(stderr, "verbstorm: {}\n", error.what());
    return static_cast<int>(ExitStatus::rig_broke);
  }
}
