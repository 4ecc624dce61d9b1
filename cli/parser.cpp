#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/listings.h"

namespace pipeplan {
namespace {

constexpr const char* examples = R"(
Examples:
  pipeplan plan --model wan2.1-t2v-14b --lora 32 --resolution 512x512 --frames 17 \
      --gpus rtx4080,rtx4090 --for diffusion-pipe
  pipeplan plan --model llama-3.1-8b --seq 4096 --gpus 4xa100-80g --global-batch 32 -o plan.json
  pipeplan simulate plan.json --seq 8192

Exit status: 0 it fits; 1 it does not; 2 bad input.)";

void add_flags(CLI::App& command, Arguments& arguments) {
  for (const Flag& flag : request_flags()) {
    const auto store = [&arguments, &flag](const std::string& value) {
      arguments.values[flag.name] = value;
    };
    command.add_option_function<std::string>(flag.name, store, flag.help)
        ->type_name(flag.value_name)
        ->group(flag.group)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
  command
      .add_option("--profile", arguments.profiles,
                  "A layer table, in place of --model (repeatable)")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->group("What");
  command.add_flag("--json", arguments.json, "Print the plan file")->group("Output");
  command.add_flag("--layers", arguments.layers, "List the layers by index and name")
      ->group("Output");
  command.add_option("-o,--output", arguments.output, "Write the plan file")
      ->type_name("FILE")
      ->group("Output");
  command.footer(examples);
}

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
  if (extra.starts_with("-")) {
    throw InputError(chosen.front()->get_name(), "unknown flag " + quote(extra),
                     suggest(extra.substr(0, extra.find('=')), known));
  }
  throw InputError(chosen.front()->get_name(), quote(extra) + " belongs to no flag",
                   "write a list with commas and no spaces, and quote a value that has a space");
}

int dispatch(std::vector<std::string> words, std::ostream& out, std::ostream& err) {
  CLI::App app("Plans how to split a training job over the GPUs that you have.", "pipeplan");
  app.set_version_flag("--version", "pipeplan " PIPEPLAN_VERSION);
  app.footer(examples)->allow_extras()->require_subcommand(0, 1);
  Arguments arguments;
  CLI::App* plan = app.add_subcommand("plan", "Find the best way to run a job on these GPUs");
  CLI::App* simulate =
      app.add_subcommand("simulate", "Predict a saved plan, or a split of your own");
  CLI::App* probe =
      app.add_subcommand("probe", "Write a cluster file for this machine, or from saved output");
  probe->add_option("files", arguments.captures, "Output of nvidia-smi or nccl-tests")
      ->type_name("FILE");
  probe->add_option("-o,--output", arguments.output, "Write the cluster file")->type_name("FILE");
  probe->add_flag("--json", arguments.json, "Changes nothing: the output is always JSON");
  const CLI::App* gpus = app.add_subcommand("gpus", "List the GPU catalog");
  app.add_subcommand("models", "List the model presets");
  add_flags(*plan, arguments);
  add_flags(*simulate, arguments);
  simulate->add_option("plan", arguments.plan, "A plan file; flags override it")->type_name("FILE");

  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& help) {
    return app.exit(help, out, err);
  } catch (const CLI::ParseError& error) {
    throw InputError("command line", printable(error.what()), "see --help for each flag's value");
  }
  refuse_extras(app);
  if (plan->parsed() || simulate->parsed()) {
    return run_question(arguments, plan->parsed(), out, err);
  }
  if (probe->parsed()) return run_probe(arguments, out, err);
  out << (gpus->parsed() ? list_gpus() : list_models());
  return 0;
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
