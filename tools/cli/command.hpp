#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

// A thin face on CLI11, which takes too long to compile to be included by every subcommand.
namespace verbstorm::cli {

class Command {
 public:
  explicit Command(CLI::App& app) : app_(&app) {}

  Command subcommand(const std::string& name, const std::string& summary);
  void example(const std::string& lines);

  // `take` gets each value in turn. If it throws, the user is told which option was wrong, and why.
  using Take = std::function<void(const std::string&)>;
  void option(const std::string& name, const std::string& value_name, const std::string& help, Take take);
  void option(const std::string& name, const std::string& value_name, const std::string& help,
              std::string& value);
  void repeated_option(const std::string& name, const std::string& value_name, const std::string& help,
                       Take take);
  void choice(const std::string& name, const std::vector<std::string>& choices, const std::string& help,
              std::string& value);
  void flag(const std::string& name, const std::string& help, bool& value);

  enum class Need { optional, required };
  void positional(const std::string& name, const std::string& help, std::string& value, Need need);
  // Takes all that remain, and everything after "--".
  void positionals(const std::string& name, const std::string& help, std::vector<std::string>& values,
                   Need need);

  // Runs once the whole command line has been read, and returns the exit status.
  void action(std::function<int()> run);

  // Storage for option values that lives as long as the command line.
  template <typename Settings>
  Settings& make() {
    auto settings = std::make_shared<Settings>();
    keep(settings);
    return *settings;
  }

 private:
  void keep(std::shared_ptr<void> storage);

  CLI::App* app_;
};

struct Program {
  std::string name;
  std::string version;
  std::string summary;
  std::function<void(Command&)> define;
};

// Returns the chosen action's exit status, or 2 for bad usage. What the action throws passes through.
int run(const Program& program, int argc, char** argv);

}  // namespace verbstorm::cli
