#include "analysis/comparisons.h"

#include <fmt/core.h>

#include <numeric>

#include "planner/partitioners.h"
#include "planner/pins.h"
#include "planner/predict.h"

namespace pipeplan {
namespace {

Outcome best_or_closest(const Problem& problem, const Pins& pins) {
  const SearchResult result = search(problem, pins, side_budget);
  return predict(problem, result.best ? *result.best : closest_plan(problem, pins, side_budget));
}

std::vector<std::string> usual_methods(const Profile& profile) {
  std::vector<std::string> methods{"uniform", "parameters", "threshold"};
  if (profile.origin != Origin::table) methods.emplace_back("type:transformer");
  return methods;
}

Pins baseline_layout(const Problem& problem, const Pins& pins, const Plan& plan) {
  std::vector<int> order = plan.gpu_order();
  std::ranges::sort(order);
  Pins layout{.stages = plan.stage_count(),
              .replicas = plan.replicas(),
              .schedule = plan.schedule,
              .recompute = pins.recompute,
              .swapped_blocks = pins.swapped_blocks};
  const int stages = std::min(problem.gpu_count(), problem.layer_count());
  if (plan.stage_count() == 1 && !pins.stages && !pins.replicas &&
      can_simulate(stages, problem.question.job.microbatches())) {
    layout.stages = stages;
    layout.replicas = 1;
    order.resize(stages);
    std::iota(order.begin(), order.end(), 0);
  }
  layout.gpu_order = order;
  return layout;
}

int most_replicas(const Problem& problem, int stages) {
  int replicas = problem.gpu_count() / stages;
  while (problem.question.job.microbatches() % replicas != 0) --replicas;
  return replicas;
}

std::string shape_of(const Plan& plan) {
  std::string shape = "one GPU";
  if (plan.stage_count() > 1) {
    shape = counted(plan.stage_count(), "stage");
  } else if (plan.replicas() > 1) {
    shape = counted(plan.replicas(), "replica");
  }
  if (plan.swapped_blocks() > 0) {
    shape += fmt::format(" swapping {}", counted(plan.swapped_blocks(), "block"));
  }
  return shape;
}

}  // namespace

std::vector<Baseline> compare_partitioners(const Problem& problem, const Pins& pins,
                                           const Outcome& outcome) {
  Pins layout = baseline_layout(problem, pins, outcome.plan);
  std::vector<Baseline> baselines;
  for (const std::string& method : usual_methods(problem.profile)) {
    Baseline baseline{
        .name = method,
        .is_default = method == problem.target().default_partition,
        .split = partition(method, problem.profile, problem.target(), layout.stages.value_or(1))};
    if (const auto same = std::ranges::find(baselines, baseline.split, &Baseline::split);
        same != baselines.end()) {
      baseline.outcome = same->outcome;
    } else if (!has_empty_stage(baseline.split, problem.layer_count())) {
      layout.split = baseline.split;
      baseline.outcome = best_or_closest(problem, layout);
    }
    baselines.push_back(baseline);
  }
  if (pins.split) baselines.push_back({.name = "manual", .split = *pins.split, .outcome = outcome});
  return baselines;
}

std::vector<Option> compare_shapes(const Problem& problem, const Pins& pins, const Plan& plan) {
  // Beyond one machine, nobody weighs a single GPU.
  if (pins.stages || pins.replicas || pins.partition || problem.cluster().nodes.size() > 1) {
    return {};
  }
  std::vector<std::pair<int, int>> shapes{{1, 1}, {1, most_replicas(problem, 1)}};
  if (plan.stage_count() == 1) {
    shapes.emplace_back(std::min(problem.gpu_count(), problem.layer_count()), 1);
  }

  std::vector<std::pair<int, int>> seen{{plan.stage_count(), plan.replicas()}};
  std::vector<Option> options;
  for (const auto& [stages, replicas] : shapes) {
    const bool is_new = std::ranges::count(seen, std::pair(stages, replicas)) == 0;
    if (!is_new || !can_simulate(stages, problem.question.job.microbatches() / replicas)) continue;
    seen.emplace_back(stages, replicas);
    Pins shape = pins;
    shape.stages = stages;
    shape.replicas = replicas;

    const Outcome outcome = best_or_closest(problem, shape);
    const int swapped = outcome.plan.swapped_blocks();
    const bool fills_host = !outcome.prediction.fits() && !pins.swapped_blocks && stages == 1 &&
                            swapped < most_swapped_blocks(problem);
    options.push_back({shape_of(outcome.plan) + (fills_host ? " (host full)" : ""),
                       {},
                       problem.question.job,
                       outcome});
  }
  return options;
}

}  // namespace pipeplan
