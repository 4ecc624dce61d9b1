#include <filesystem>

#include "cli/plan_job.h"
#include "core/quantity.h"
#include "model/presets.h"
#include "report/run_report.h"

namespace pipeplan {
namespace {

namespace fs = std::filesystem;

// The folder that the plan's model came from. Training from nothing by mistake would waste a run.
std::string default_weights(const std::string& model) {
  std::error_code ignored;
  if (!fs::exists(model, ignored)) {
    if (std::ranges::count(preset_names(), model) > 0) return "";
    throw InputError("--init", "the plan's model, " + quote(model) + ", is not here",
                     "name its weights, or start from nothing with --init random");
  }
  const fs::path folder =
      fs::is_directory(model, ignored) ? fs::path(model) : fs::absolute(model).parent_path();
  if (fs::is_directory(folder / "transformer", ignored)) return folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    // For .bin files this leads to the message that they cannot be read.
    for (const char* start : {"model", "diffusion_pytorch_model", "pytorch_model"}) {
      if (name.starts_with(start) && (name.ends_with(".safetensors") || name.ends_with(".bin")))
        return folder;
    }
  }
  return "";
}

void settle_paths(const Arguments& arguments, PlanJob& job) {
  TrainingOptions& options = job.flags.order.training;
  if (!job.flags.init) options.init = default_weights(job.problem.question.model.name);
  if (!job.flags.saves && !options.out.empty()) {
    throw InputError("--no-save", "--out asks for the run to be saved", "use one of the two");
  }
  if (job.flags.saves && options.out.empty()) {
    options.out = fs::path(arguments.plan).replace_extension().string() + "-run";
  }
}

void introduce(const Arguments& arguments, const PlanJob& job, std::ostream& err) {
  if (const std::optional<std::string> doubt = doubt_about(job.file)) {
    err << "warning: " << *doubt << "; see `pipeplan validate " << shell_word(arguments.plan)
        << "`\n";
  }
  if (const Prediction& prediction = job.outcome.prediction; !prediction.fits()) {
    err << "warning: the plan is predicted to be " << format_bytes(prediction.excess())
        << " over the limit of GPU " << prediction.fullest().gpu << "\n";
  }
  const TrainingOptions& options = job.flags.order.training;
  const auto named = [](const std::string& path, const char* otherwise) {
    return path.empty() ? otherwise : printable(path);
  };
  err << "weights: " << named(options.init, "random")
      << "; data: " << named(options.data, "synthetic")
      << "; saving to: " << named(options.out, "nowhere") << std::endl;
}

}  // namespace

int run_training(const Arguments& arguments, std::ostream& out, std::ostream& err) {
  PlanJob job(arguments, Task::train);
  settle_paths(arguments, job);
  if (job.writes_script(out)) return 0;
  job.meet();
  if (job.leads()) introduce(arguments, job, err);

  TrainingLog log{job.problem.question.job, job.outcome.prediction};
  log.failure = job.run(err, [&](const Event& event) {
    if (event.kind == EventKind::report) log.end = decode<JobReport>(event.body);
    if (event.kind != EventKind::step) return;
    log.reports.push_back(decode<StepReport>(event.body));
    err << progress_line(log.reports.back(), log.job) << std::endl;
  });
  if (log.failure && (arguments.json || !job.leads()))
    err << "error: " << log.failure->text << "\n";
  if (job.leads()) out << (arguments.json ? training_json(log) : training_text(log));
  return log.failure ? 1 : 0;
}

}  // namespace pipeplan
