#include <filesystem>

#include "cli/plan_job.h"
#include "core/files.h"
#include "cost/measured.h"
#include "report/run_report.h"

namespace pipeplan {
namespace {

void choose_reference(PlanJob& job) {
  ValidationOptions& options = job.flags.order.validation;
  const std::vector<DevicePrediction>& devices = job.outcome.prediction.devices;
  if (options.reference_rank >= 0) {
    options.reference_rank = static_cast<int>(
        std::ranges::max_element(devices, {}, &DevicePrediction::limit) - devices.begin());
  }
  // Unlike GPUs drop different elements for one seed.
  const auto type_of = [&](const DevicePrediction& device) {
    return job.problem.cluster().gpus[device.gpu].type;
  };
  options.reference_drops =
      std::ranges::count(devices, type_of(devices[0]), type_of) == std::ssize(devices);
}

// The plan's own, and then the file's. Read before the run, so that a wrong file is refused at
// once.
std::optional<Measurements> profile_to_add_to(const PlanJob& job) {
  const std::string& path = job.flags.save_profile;
  if (path.empty() || !job.leads()) return std::nullopt;
  check_writable(path);
  const Question& question = job.problem.question;
  std::optional<Measurements> all =
      Measurements{path, question.model.name, question.model.config.value(), question.job};
  if (question.model.measured) merge(all, *question.model.measured);
  if (std::filesystem::is_regular_file(path)) merge(all, read_measurements(JsonView::read(path)));
  return all;
}

void record(const PlanJob& job, const std::string& path, const Validation& validation,
            std::ostream& err) {
  try {
    if (!std::filesystem::is_regular_file(path) || read_text_file(path) != job.text) {
      throw InputError(printable(path), "it is no longer the plan that ran", "validate it again");
    }
    write_file_atomically(path, with_verdict(job.text, validation));
  } catch (const InputError& error) {
    err << "warning: the verdict is not recorded: " << error.what() << "\n";
  }
}

}  // namespace

int run_validation(const Arguments& arguments, std::ostream& out, std::ostream& err) {
  PlanJob job(arguments, Task::validate);
  if (job.writes_script(out)) return 0;
  job.meet();
  choose_reference(job);
  std::optional<Measurements> profile = profile_to_add_to(job);
  if (job.leads()) {
    err << "running " << counted(job.flags.order.validation.steps, "timed step") << " on "
        << counted(job.flags.order.ranks, "rank") << std::endl;
  }
  JobReport report;
  const std::optional<Failure> failure = job.run(err, [&](const Event& event) {
    if (event.kind == EventKind::report) report = decode<JobReport>(event.body);
  });
  if (failure && (arguments.json || !job.leads())) err << "error: " << failure->text << "\n";
  if (!job.leads()) return failure ? 1 : 0;

  const Validation validation = failure ? Validation{failure->text, name_of(failure->cause)}
                                        : compare_run(job.problem, job.outcome.plan, report,
                                                      job.flags.tolerances, job.flags.shares_gpu);
  out << (arguments.json ? validation_json(validation) : validation_text(validation));
  record(job, arguments.plan, validation, err);
  if (!failure && !profile && !arguments.json && !validation.checks.front().passes()) {
    out << "\nTo plan with these times, add --save-profile FILE here, and --profile FILE to "
           "`plan`.\n";
  }
  if (!failure && profile) {
    merge(profile, measurements_of(job.problem, job.outcome.plan, report));
    write_file_atomically(job.flags.save_profile, measurements_text(profile.value()));
  }
  return validation.passes() ? 0 : 1;
}

}  // namespace pipeplan
