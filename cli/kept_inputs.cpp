#include "cli/kept_inputs.h"

#include <filesystem>

#include "configs/config_file.h"
#include "configs/import.h"

namespace pipeplan {
namespace {

bool is_own_json(const std::string& path) {
  try {
    const JsonView file = JsonView::read(path, RepeatedKeys::last_wins);
    const std::optional<JsonView> format = file.find("format");
    return format ? format->text().starts_with("pipeplan/") : file.has("traceEvents");
  } catch (const InputError&) {
    return false;
  }
}

// An input may name other files, such as its dataset's config or a row's model. Those are not known
// until it is read, so every file of a kind that could be one is kept.
bool is_users_own(const std::string& command, const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent) || std::filesystem::is_empty(path, absent)) {
    return false;
  }
  const std::string ending = std::filesystem::path(lowercase(path)).extension();
  if (ending == ".json") return !is_own_json(path);
  if (ending == ".csv") return command != "report" && command != "capacity";
  return ending == ".sh" || syntax_of(path) != Syntax::shell;
}

std::vector<std::string> inputs_of(const std::string& command, const Arguments& arguments) {
  std::vector<std::string> inputs{arguments.graph, arguments.plan};
  for (const auto* list : {&arguments.tables, &arguments.candidates, &arguments.captures}) {
    inputs.insert(inputs.end(), list->begin(), list->end());
  }
  if (command != "profile") {
    inputs.insert(inputs.end(), arguments.profiles.begin(), arguments.profiles.end());
  }
  for (const char* flag : {"--from", "--model", "--cluster", "--prices", "--schedule", "--data"}) {
    inputs.push_back(arguments.value(flag).value_or(""));
  }
  if (command != "calibrate") inputs.push_back(arguments.value("--calibration").value_or(""));
  return inputs;
}

}  // namespace

void keep_inputs(const std::string& command, const Arguments& arguments) {
  const std::vector<std::string> inputs = inputs_of(command, arguments);
  const bool writes_plan = command == "plan" || command == "simulate" || command == "validate";
  for (const auto& [flag, output] : {std::pair("-o", arguments.output),
                                     std::pair("--dot", arguments.value("--dot").value_or(""))}) {
    for (const std::string& input : inputs) {
      if (std::error_code absent; std::filesystem::equivalent(input, output, absent) &&
                                  !(writes_plan && is_plan_file(input))) {
        throw InputError(flag, "it would overwrite " + printable(input) + ", which is an input",
                         "name another file");
      }
    }
    // An export is itself a config or a script, and is known by its marks.
    if (command != "export" && is_users_own(command, output)) {
      throw InputError(flag, "it would overwrite " + printable(output) + ", which may be an input",
                       "name another file, or remove that one first");
    }
  }
}

}  // namespace pipeplan
