#include "tools/cli/command.hpp"

#include <CLI/CLI.hpp>

namespace verbstorm::cli {
namespace {

constexpr int bad_usage = 2;

struct Parse {
  std::vector<std::shared_ptr<void>> storage;
  std::function<int()> chosen;
};
Parse* current = nullptr;

// CLI11 reads "[a,b]" as two values, so such an argument goes through it behind a mark.
constexpr std::string_view marked_bracket = "\x01[";

std::vector<std::string> marked_in_reverse(int argc, char** argv) {
  std::vector<std::string> arguments;
  while (--argc > 0) {
    arguments.push_back(argv[argc][0] == '[' ? marked_bracket[0] + std::string(argv[argc]) : argv[argc]);
  }
  return arguments;
}

CLI::Option* add_values(CLI::App& app, const std::string& name, const std::string& help, Command::Take take) {
  const auto take_all = [name, take = std::move(take)](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) take(value.substr(value.starts_with(marked_bracket) ? 1 : 0));
    } catch (const std::exception& error) {
      throw CLI::ValidationError(name, error.what());
    }
    return true;
  };
  return app.add_option(name, take_all, help);
}

// CLI11 would only say that a subcommand is required.
void refuse_unknown_subcommand(const CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* each : app.get_subcommands(nullptr)) names.push_back(each->get_name());
  if (names.empty() || word.starts_with('-') || std::find(names.begin(), names.end(), word) != names.end())
    return;
  throw CLI::ValidationError("there is no command \"" + word + "\"; use one of " +
                             CLI::detail::join(names, ", "));
}

}  // namespace

Command Command::subcommand(const std::string& name, const std::string& summary) {
  app_->require_subcommand(1);
  CLI::App* added = app_->add_subcommand(name, summary);
  added->require_subcommand(0, 0)->footer("");
  return Command(*added);
}

void Command::example(const std::string& lines) {
  app_->footer("Example:\n  " + CLI::detail::find_and_replace(lines, "\n", "\n  "));
}

void Command::option(const std::string& name, const std::string& value_name, const std::string& help,
                     Take take) {
  add_values(*app_, name, help, std::move(take))->type_name(value_name);
}

void Command::option(const std::string& name, const std::string& value_name, const std::string& help,
                     std::string& value) {
  option(name, value_name, help, [&value](const std::string& text) { value = text; });
}

void Command::repeated_option(const std::string& name, const std::string& value_name, const std::string& help,
                              Take take) {
  add_values(*app_, name, help, std::move(take))->type_name(value_name)->take_all();
}

void Command::choice(const std::string& name, const std::vector<std::string>& choices,
                     const std::string& help, std::string& value) {
  option(name, CLI::detail::join(choices, "|"), help, [choices, &value](const std::string& text) {
    value = CLI::detail::to_lower(text);
    if (std::find(choices.begin(), choices.end(), value) == choices.end()) {
      throw std::invalid_argument("\"" + text + "\" is not one of " + CLI::detail::join(choices, ", "));
    }
  });
}

void Command::flag(const std::string& name, const std::string& help, bool& value) {
  app_->add_flag_callback(name, [&value] { value = true; }, help);
}

void Command::positional(const std::string& name, const std::string& help, std::string& value, Need need) {
  add_values(*app_, name, help, [&value](const std::string& text) {
    value = text;
  })->required(need == Need::required);
}

void Command::positionals(const std::string& name, const std::string& help, std::vector<std::string>& values,
                          Need need) {
  add_values(*app_, name, help, [&values](const std::string& text) { values.push_back(text); })
      ->expected(1, -1)
      ->allow_extra_args()
      ->required(need == Need::required);
}

void Command::action(std::function<int()> run) {
  app_->callback([run = std::move(run)] { current->chosen = run; });
}

void Command::keep(std::shared_ptr<void> storage) {
  current->storage.push_back(std::move(storage));
}

int run(const Program& program, int argc, char** argv) {
  Parse parse;
  current = &parse;
  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", program.name + " " + program.version);
  Command root(app);
  program.define(root);
  int status = -1;
  try {
    if (argc > 1) refuse_unknown_subcommand(app, argv[1]);
    app.parse(marked_in_reverse(argc, argv));
  } catch (const CLI::ParseError& error) {
    status = app.exit(error) == 0 ? 0 : bad_usage;
  }
  current = nullptr;
  if (status >= 0) return status;
  return parse.chosen ? parse.chosen() : bad_usage;
}

}  // namespace verbstorm::cli
