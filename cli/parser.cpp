#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "cli/command_table.h"
#include "cli/kept_inputs.h"

namespace pipeplan {
namespace {

// CLI11 would only say that these were not expected.
void refuse_extras(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining(true);
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  std::vector<std::string> known;
  if (chosen.empty()) {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
    const std::string typed = extras.empty() ? "" : extras.front();
    throw InputError("command line",
                     extras.empty() ? "no command is given" : "unknown command " + quote(typed),
                     suggest(typed, known) + " (see --help)");
  }
  if (extras.empty()) return;
  for (const CLI::Option* option : chosen.front()->get_options()) {
    if (option->nonpositional()) known.push_back(option->get_name());
  }
  const std::string& extra = extras.front();
  const bool takes_config = std::ranges::count(known, "--from") > 0;
  if (extra.starts_with("-")) {
    const std::string flag = extra.substr(0, extra.find('='));
    std::string fix = suggest(flag, known);
    if (takes_config && flag.starts_with("--batch")) fix = "use --global-batch or --micro-batch";
    if (takes_config && flag == "--config") fix = "use --from";
    throw InputError(chosen.front()->get_name(), "unknown flag " + quote(extra), fix);
  }
  if (std::error_code absent; takes_config && std::filesystem::is_regular_file(extra, absent)) {
    throw InputError(chosen.front()->get_name(), quote(extra) + " belongs to no flag",
                     "put --from before a training config, or --model before a model's");
  }
  throw InputError(chosen.front()->get_name(), quote(extra) + " belongs to no flag",
                   "write a list with commas and no spaces, and quote a value that has a space");
}

int dispatch(std::vector<std::string> words, std::ostream& out, std::ostream& err) {
  CLI::App app;
  Arguments arguments{.words = words};
  declare_commands(app, arguments);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& help) {
    return app.exit(help, out, err);
  } catch (const CLI::ParseError& error) {
    throw InputError("command line", printable(error.what()), "see --help for each flag's value");
  }
  refuse_extras(app);
  const std::string name = app.get_subcommands().front()->get_name();
  keep_inputs(name, arguments);
  if (std::ranges::count(arguments.words, "--gpus") > 1) {
    err << "warning: only the last --gpus counts: list several cards with commas\n";
  }
  return std::ranges::find(commands(), name, &Command::name)->run(arguments, out, err);
}

}  // namespace

int run_command_line(std::vector<std::string> arguments, std::ostream& out, std::ostream& err) {
  try {
    const int status = dispatch(std::move(arguments), out, err);
    if (!out.flush()) {
      throw InputError("standard output", "cannot be written", "make room where it goes");
    }
    return status;
  } catch (const InputError& error) {
    err << "error: " << error.what() << "\n";
    return 2;
  } catch (const std::exception& error) {
    err << "internal error: " << error.what() << "\nPlease report it, with the command.\n";
    return 70;  // EX_SOFTWARE, which no script will take for an answer.
  }
}

}  // namespace pipeplan
