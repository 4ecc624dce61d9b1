#include "configs/export.h"

#include <fmt/core.h>

#include <filesystem>

#include "analysis/stored_plan.h"
#include "configs/config_file.h"
#include "configs/edit.h"
#include "configs/import.h"
#include "core/files.h"
#include "core/quantity.h"
#include "core/stored.h"
#include "model/family.h"
#include "model/graph.h"

namespace pipeplan {
namespace {

constexpr std::string_view first_mark = "# pipeplan: begin";
constexpr std::string_view last_mark = "# pipeplan: end";

// A path that starts with a dash would be taken for a flag.
std::string path_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

std::string as_text(const std::vector<std::string>& lines) { return join(lines, "\n") + "\n"; }

InputError cannot_express(const std::string& path, const std::string& target,
                          const std::string& cause, const std::string& flags) {
  return {printable(path), target + " cannot run this plan: " + cause,
          fmt::format("pipeplan plan --from {} --for {}{} -o {}", path_word(path), target,
                      flags.empty() ? "" : " " + flags, shell_word(target + "-plan.json"))};
}

std::string marked_text(const PlanExport& plan) {
  const Framework& framework = *plan.framework;
  const Plan& layout = plan.outcome.plan;
  std::vector<std::string> lines = framework.module != nullptr
                                       ? framework.module(plan.question, layout)
                                       : framework.settings(plan.question, layout).lines;
  lines.insert(lines.begin(), fmt::format("{}. Written for {}.", first_mark, framework.version));
  lines.emplace_back(last_mark);
  return as_text(lines);
}

std::string with_marked_part(std::string text, const PlanExport& plan, const std::string& path) {
  const std::size_t begin = text.find(first_mark);
  const std::size_t end = text.find(last_mark, begin);
  if (end == std::string::npos) {
    const std::string& usual = plan.framework->file;
    throw InputError(printable(path),
                     "it has no place for " + plan.question.target.name + "'s settings",
                     fmt::format("{}paste the export into it once, with its lines '{}' and '{}'",
                                 usual.empty() ? "" : "give a file like " + usual + ", or ",
                                 first_mark, last_mark));
  }
  const std::string opening = text.substr(begin, text.find('\n', begin) - begin);
  const std::string own = "Written for " + split(plan.framework->version, " ").front();
  if (opening.find("Written for ") != std::string::npos && opening.find(own) == std::string::npos) {
    throw InputError(
        printable(path), "its marked lines were written for another framework",
        "name a file of " + plan.question.target.name + ", or write a new one with -o");
  }
  std::vector<std::string> lines;
  const std::string indent =
      text.substr(text.rfind('\n', begin) + 1, begin - (text.rfind('\n', begin) + 1));
  for (std::string_view rest = plan.text; !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
    lines.emplace_back(rest.substr(0, rest.find('\n')));
  }
  return text.replace(begin, end + last_mark.size() - begin,
                      join(lines, line_ending(text) + indent));
}

// Whether it is a config of the framework's own, whose keys can be changed one by one.
bool takes_keys(const Framework& framework, const std::string& path, const std::string& text) {
  if (framework.keys == nullptr || syntax_of(path) != syntax_of(framework.file)) return false;
  const ParsedConfig parsed = parse_config(syntax_of(path), text, path);
  return std::ranges::any_of(framework.own_keys, [&](const std::string& key) {
    return find_entry(parsed, key) != nullptr;
  });
}

// The layers of the file's own model, if it names one. None, if that cannot even take this job.
std::optional<std::size_t> layers_in(const std::string& path, const Job& job) {
  Request request{.cluster = {.gpus = "cpu"}};
  try {
    fill_from_config(request, path, true, false);
  } catch (const InputError&) {
    return std::nullopt;
  }
  try {
    if (!request.model || !request.model->config) return std::nullopt;
    return build_graph(*request.model->config, job, {}).layers.size();
  } catch (const InputError&) {
    return 0;
  }
}

// diffusion-pipe's file has only a type and a path, from which the model's size may be a guess.
void check_model(const PlanExport& plan, const std::string& path, FileUpdate& update) {
  const Question& question = plan.question;
  const std::optional<std::size_t> layers = layers_in(path, question.job);
  if (!layers || !question.model.config ||
      layers == build_graph(*question.model.config, question.job, {}).layers.size()) {
    return;
  }
  const std::string other = "another model than the plan's " + printable(question.model.name);
  if (layers == 0 || syntax_of(path) != Syntax::toml) {
    throw InputError(printable(path), "it trains " + other,
                     "plan for this file: pipeplan plan --from " + path_word(path));
  }
  update.notes.push_back(printable(path) + ": it seems to train " + other);
}

// An answer of `capacity --max` holds the plan for the value that it found.
JsonView plan_inside(const JsonView& file) {
  if (!has_format(file, capacity_format().name) || !file.find("plan")) return file;
  check_version(file, capacity_format());
  return file.at("plan");
}

// A framework's config does not say how many GPUs there are, and makes replicas of spare ones.
std::optional<std::string> spare_gpus_note(const PlanExport& plan) {
  const std::size_t used = plan.outcome.plan.gpu_order().size();
  const std::size_t all = plan.question.cluster.gpus.size();
  if (used == all) return std::nullopt;
  return fmt::format(
      "the plan uses {} of {} GPUs, which only the launch line says: on more, the batch would "
      "grow. "
      "To plan from this file again, add --global-batch {}",
      used, all, plan.question.job.global_batch);
}

std::optional<std::string> order_note(const PlanExport& plan) {
  const std::vector<int> order = plan.outcome.plan.gpu_order();
  if (std::ranges::is_sorted(order)) return std::nullopt;
  return "the plan takes the GPUs in an order of its own, which only the launch line says: in the "
         "usual one it may not fit";
}

// The file also gives the model and the size of a sample, which an update leaves alone.
std::optional<std::string> other_job(const PlanExport& plan, const std::string& path) {
  const Job& job = plan.question.job;
  Request request{.model = plan.question.model, .cluster = {.gpus = "cpu"}};
  try {
    fill_from_config(request, path, true, false);
  } catch (const InputError&) {
    return std::nullopt;
  }
  const JobRequest& own = request.job;
  const auto pixels = [](std::optional<Resolution> size) {
    return size ? 1.0 * size->width * size->height : 0;
  };
  if (own.seq > job.seq || own.frames > job.frames ||
      pixels(own.resolution) > pixels(job.resolution)) {
    return "its samples are larger than those that were planned for: make them smaller, or plan "
           "--from this file";
  }
  if (own.eval_micro_batch > job.eval_micro_batch) {
    return fmt::format("it evaluates more samples at a time than the {} that were planned for",
                       job.eval_micro_batch);
  }
  if (own.lora_rank && !job.lora) {
    return "it trains an adapter, and the plan is for all the weights";
  }
  if (own.optimizer && own.optimizer != job.optimizer) {
    return "its optimizer is left as it was, and the plan is for " + name_of(job.optimizer);
  }
  return std::nullopt;
}

}  // namespace

PlanExport export_plan(const std::string& path, const std::optional<std::string>& target) {
  const StoredPlan stored = read_plan(plan_inside(JsonView::read(path)));
  const Framework& framework =
      find_framework(target.value_or(stored.target), target ? "--for" : printable(path));
  const std::string& name = framework.target.name;
  if (framework.version.empty()) {
    throw InputError(
        "--for", "the target " + name + " has no settings to export",
        "name a framework, such as --for deepspeed; `pipeplan run` takes the plan as it is");
  }
  PlanExport result{&framework};
  // A job that it cannot train is no better for planning again, so that error stands as it is.
  const Problem problem(restored_question(stored, framework.target));
  result.question = problem.question;
  try {
    result.outcome = restored_outcome(problem, stored.plan);
  } catch (const InputError& error) {
    const std::string first = error.without_fix();
    throw cannot_express(path, name, first, "");
  }
  const Settings settings = framework.settings(result.question, result.outcome.plan);
  if (settings.obstacle) {
    throw cannot_express(path, name, settings.obstacle->cause, settings.obstacle->flags);
  }
  result.text = marked_text(result);
  result.launch = settings.launch;
  result.warnings = settings.warnings;
  const Prediction& prediction = result.outcome.prediction;
  if (!prediction.fits()) {
    result.warnings.push_back(
        fmt::format("in {} this plan is {} over: pipeplan plan --from {} --for {}", name,
                    format_bytes(prediction.excess()), path_word(path), name));
  } else if (name != stored.target) {
    result.warnings.push_back(
        fmt::format("this was planned for {}. It fits in {} too, at {} a step",
                    printable(stored.target), name, format_duration(prediction.step)));
  }
  return result;
}

void check_replaceable(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  const std::string text(trim(read_text_file(path)));
  if (text.empty() || (text.starts_with(first_mark) && text.ends_with(last_mark))) return;
  throw InputError("-o", "it would overwrite " + printable(path) + ", which is more than an export",
                   "change your config with --update, or name a new file");
}

FileUpdate update_file(const PlanExport& plan, const std::string& path) {
  const Framework& framework = *plan.framework;
  const DecodedText file = read_text_and_encoding(path);
  const std::string& before = file.text;
  FileUpdate update{.launch = plan.launch};
  // Lines that were pasted into TOML cannot hold the keys of its tables.
  const bool is_marked = before.find(first_mark) != std::string::npos;
  const bool by_key =
      (!is_marked || syntax_of(path) == Syntax::toml) && takes_keys(framework, path, before);
  std::string after = is_marked || !by_key ? with_marked_part(before, plan, path) : before;
  if (by_key) {
    const FileKeys keys = framework.keys(plan.question, plan.outcome.plan, after);
    after = edited(after, syntax_of(path), as_text(keys.set), as_text(keys.reset), path);
    update.notes = keys.notes;
    for (std::string& line : update.launch) {
      if (line.ends_with(" " + framework.file)) {
        line.replace(line.size() - framework.file.size(), framework.file.size(), path_word(path));
      }
      // The script has its own flags, and no such array.
      line = line.substr(0, line.find(R"( "${PLAN[@]}")"));
    }
  }
  check_model(plan, path, update);
  if (after != before) {
    check_writable(path);
    const std::string bytes = encode_text(after, file.encoding, path);
    update.backup = save_backup(path);
    write_file_atomically(path, bytes);
  }
  update.difference = difference(before, after, path);
  for (const std::optional<std::string>& note :
       {other_job(plan, path), spare_gpus_note(plan), order_note(plan)}) {
    if (note) update.notes.push_back(printable(path) + ": " + *note);
  }
  return update;
}

}  // namespace pipeplan
