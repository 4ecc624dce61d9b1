#include "analysis/current.h"

#include "model/family.h"
#include "model/graph.h"
#include "planner/as_given.h"
#include "planner/predict.h"

namespace pipeplan {
namespace {

// The largest of the tensors that leave the first layer.
Shape boundary_shape(const Question& question) {
  if (!question.model.config) return {};
  const Graph graph = build_graph(*question.model.config, question.job, {.folds_repeats = true});
  const std::vector<TensorId> crossing = graph.crossings().at(1);
  const auto elements = [&](TensorId id) { return graph.tensors[id].type.elements(); };
  return graph.tensors[std::ranges::max(crossing, {}, elements)].type.shape;
}

Outcome current_outcome(Request request, const Pins& layout, const Job& job) {
  request.pins = layout;
  request.job.global_batch = job.global_batch;
  request.job.microbatches.reset();
  Resolved resolved = resolve(request);
  const Problem problem(resolved.question);
  return predict(problem, plan_as_given(problem, resolved.pins, resolved.assumptions));
}

}  // namespace

void add_current(const Request& request, Answer& answer) {
  if (!request.current) return;
  const CurrentSetup& current = *request.current;
  answer.warnings.insert(answer.warnings.begin(), current.warnings.begin(), current.warnings.end());
  answer.assumptions.insert(answer.assumptions.begin(), current.assumptions.begin(),
                            current.assumptions.end());

  const Pins layout = answer.searched ? current.layout : pins_of(answer.outcome.plan);
  Question question = answer.question;
  Job& job = question.job;
  job.micro_batch = request.job.micro_batch.value_or(1);
  const int replicas = layout.replicas.value_or(1);
  const int ranks = layout.stages.value_or(1);
  answer.from = {
      .file = current.file,
      .framework = current.framework,
      .micro_batch = job.micro_batch,
      .microbatches = job.microbatches() / replicas,
      .replicas = replicas,
      .ranks = ranks,
      .schedule = ranks > 1 ? name_of(layout.schedule.value_or(ScheduleKind::one_f_one_b)) : "none",
      .boundary_shape = boundary_shape(question)};
  try {
    const Outcome outcome =
        answer.searched ? current_outcome(request, layout, job) : answer.outcome;
    answer.baselines.push_back(
        {.name = "current", .split = outcome.plan.split(), .outcome = outcome});
  } catch (const InputError& error) {
    answer.warnings.push_back(printable(current.file) +
                              ": its own layout is not compared, because of " +
                              error.without_fix());
  }
}

}  // namespace pipeplan
