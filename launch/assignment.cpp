#include "launch/assignment.h"

#include "model/family.h"
#include "schedule/deadlock.h"
#include "schedule/generators.h"
#include "schedule/lowering.h"

namespace pipeplan {
namespace {

StoredPlan read_runnable(const JsonView& plan_file) {
  StoredPlan stored = read_plan(plan_file);
  const std::string place = plan_file.place();
  if (!stored.model.config) {
    throw InputError(place, "the plan is of a layer table, which has no model to run",
                     "plan with --model");
  }
  if (stored.target != "native" || stored.operators) {
    throw InputError(place,
                     "the plan is for " +
                         (stored.operators ? "other --operators" : quote(stored.target)) +
                         ", not for pipeplan's own executor",
                     "plan again without --for and --operators");
  }
  if (!is_plain(stored.plan.schedule)) {
    throw InputError(place, "the executor cannot run " + name_of(stored.plan.schedule),
                     "plan with 1f1b or gpipe");
  }
  if (const std::optional<std::string> limit = beyond_executor(stored.job)) {
    throw InputError(place, *limit,
                     "plan again with AdamW, and fp32, bf16, fp16 or float8 weights");
  }
  return stored;
}

Bytes message_size(const Graph& graph, int layer, Pass pass) {
  Bytes size;
  for (const TensorType& type : message_types(graph, layer, pass)) size += type.bytes();
  return size;
}

}  // namespace

std::vector<TensorType> message_types(const Graph& graph, int layer_after_cut, Pass pass) {
  const std::vector<std::vector<TensorId>> crossings = graph.crossings();
  std::vector<TensorType> types;
  for (const TensorId id : crossings.at(layer_after_cut)) {
    const TensorType& type = graph.tensors[id].type;
    if (pass == Pass::forward || type.needs_gradient) types.push_back(type);
  }
  return types;
}

Assignment::Assignment(const JsonView& plan_file)
    : stored(read_runnable(plan_file)),
      graph(build_graph(stored.model.config.value(), stored.job)) {
  if (!graph.obstacles.empty()) throw graph.obstacles.front();

  const Plan& plan = stored.plan;
  if (plan.stages().back().end_layer != std::ssize(graph.layers)) {
    throw InputError(plan_file.place(), "the stages do not hold the model's layers", "plan again");
  }
  std::vector<Boundary> boundaries;
  for (const int cut : plan.split()) {
    boundaries.push_back(
        {message_size(graph, cut, Pass::forward), message_size(graph, cut, Pass::backward)});
  }
  const bool trains_tied = graph.layers.back().info.tied_parameters > 0 && !stored.job.lora;
  map = map_ranks(plan, boundaries, trains_tied);
  program = lower(schedule_of(plan), Transfer::overlapped);
  if (const std::optional<std::string> waits = find_deadlock(program)) {
    throw InputError(plan_file.place(), "the schedule could deadlock: " + *waits,
                     "plan with another --schedule");
  }
}

}  // namespace pipeplan
