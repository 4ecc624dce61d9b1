#include "analysis/answer.h"

#include "analysis/block_strategies.h"
#include "analysis/branches.h"
#include "analysis/comparisons.h"
#include "analysis/confidence.h"
#include "analysis/current.h"
#include "analysis/finish.h"
#include "analysis/reasons.h"
#include "analysis/remedies.h"
#include "analysis/ties.h"
#include "core/answer.h"
#include "cost/measured.h"
#include "model/family.h"
#include "model/graph.h"
#include "planner/as_given.h"
#include "planner/pins.h"
#include "planner/predict.h"

namespace pipeplan {
namespace {

Resolved resolve_checked(const Request& request) {
  Resolved resolved = resolve(request);
  const Question& question = resolved.question;
  for (std::string& warning : check_measurements(question)) {
    resolved.warnings.push_back(std::move(warning));
  }
  if (!question.target.is_executor) return resolved;
  std::optional<std::string> limit = beyond_executor(question.job);
  if (!limit && question.model.config) {
    const Graph graph = build_graph(*question.model.config, question.job, {.folds_repeats = true});
    if (!graph.obstacles.empty()) limit = graph.obstacles.front().without_fix();
  }
  if (limit) resolved.warnings.push_back(*limit + ", so `pipeplan run` will refuse this plan");
  return resolved;
}

// What both kinds of answer have, once the plan is known.
Answer begin_answer(const Problem& problem, const Resolved& resolved, const Plan& plan) {
  Answer answer{.question = problem.question,
                .profile = problem.profile,
                .outcome = predict(problem, plan),
                .assumptions = resolved.assumptions,
                .warnings = resolved.warnings};
  if (problem.layer_count() == 1) {
    answer.warnings.emplace_back(
        "the model has nowhere to cut, so it is one stage, and more GPUs can only hold replicas");
  }
  const bool uses_host =
      most_swapped_blocks(problem) > 0 || !answer.outcome.prediction.hosts.empty();
  for (const std::string& phrase :
       cluster_assumptions(resolved.cluster, problem.cluster(), uses_host)) {
    answer.assumptions.push_back(phrase);
  }
  return answer;
}

// A search that is not exhaustive can miss what a baseline finds.
std::optional<Plan> faster_baseline(const Pins& pins, const Answer& answer) {
  const Outcome* best = &answer.outcome;
  if (pins.split || pins.partition || pins.gpu_order || best->plan.stage_count() == 1) {
    return std::nullopt;
  }
  for (const Baseline& baseline : answer.baselines) {
    if (!baseline.outcome || !baseline.outcome->prediction.fits()) continue;
    if (!best->prediction.fits() || baseline.outcome->prediction.step < best->prediction.step) {
      best = &*baseline.outcome;
    }
  }
  return best == &answer.outcome ? std::nullopt : std::optional(best->plan);
}

// Best first; if nothing fits, the closest alone.
std::vector<Plan> plans_to_show(const Problem& problem, const Pins& pins,
                                const SearchResult& result, std::int64_t work,
                                const Supervision& supervision) {
  if (!result.best) {
    const Plan closest = closest_plan(problem, pins, supervision.is_stopped() ? 0 : work / 20);
    return {in_pinned_order(problem, pins, closest)};
  }
  if (result.status != Status::optimal || supervision.is_stopped()) {
    return finished_plans(problem, pins, *result.best, result.runners_up);
  }
  const Plan best = optimum_of_any_listing(problem, pins, *result.best, work, supervision);
  std::vector<Plan> plans = finished_plans(problem, pins, best, result.runners_up);
  if (const auto recut = best_with_its_strategies(problem, pins, plans[0], work, supervision)) {
    plans.insert(plans.begin(), *recut);
  }
  return plans;
}

Answer search_answer(const Request& request, const Resolved& resolved,
                     const Supervision& supervision) {
  const Problem asked(resolved.question);
  Pins pins = checked_pins(asked, resolved.pins);
  const std::int64_t work = default_budget * request.effort;
  const SearchResult result = search(asked, pins, work, supervision);
  std::vector<Plan> plans = plans_to_show(asked, pins, result, work, supervision);
  const bool was_stopped = supervision.is_stopped();

  const int size = plans[0].micro_batch;
  const Problem problem =
      size == asked.question.job.micro_batch ? asked : Problem(asked.at_size(size));
  pins.is_micro_batch_open = false;
  Answer answer = begin_answer(problem, resolved, plans[0]);
  answer.baselines = compare_partitioners(problem, pins, answer.outcome);
  if (const std::optional<Plan> faster = faster_baseline(pins, answer)) {
    plans.insert(plans.begin(), *faster);
    answer.outcome = predict(problem, *faster);
  }
  const Prediction& prediction = answer.outcome.prediction;
  const bool fits = prediction.fits();
  answer.searched = true;
  answer.status = !result.best && fits ? Status::feasible : result.status;
  answer.lower_bound = result.lower_bound;
  // A custom order and searched strategies are outside the proof, and may beat all that it covers.
  if (fits) {
    answer.lower_bound = std::min(result.lower_bound.value_or(prediction.step), prediction.step);
  }
  answer.space = result.space;
  answer.confidence = confidence_in(problem, answer.outcome);
  answer.pipeline = pipeline_of(problem, answer.outcome.plan);
  if (was_stopped) {
    answer.warnings.emplace_back("the search was interrupted: this is the best so far");
  }
  answer.runners_up = as_runners_up(problem, {plans.begin() + 1, plans.end()});
  std::ranges::stable_sort(answer.runners_up, {},
                           [](const Option& one) { return one.outcome.prediction.step; });
  if (request.is_brief) return answer;
  if (fits) {
    answer.reasons = explain(problem, pins, answer.outcome);
    if (!pins.strategies && !answer.outcome.plan.stages().front().sharding.chosen.empty()) {
      answer.reasons.push_back(explain_strategies(problem, answer.outcome));
    }
    answer.alternatives = compare_shapes(problem, pins, answer.outcome.plan);
  } else if (!was_stopped) {
    answer.remedies = find_remedies(problem, Trials(request, resolved, std::nullopt));
  }
  return answer;
}

Answer search_in_any_order(const Request& request, const Supervision& supervision) {
  const Resolved resolved = resolve_checked(request);
  Answer answer = search_answer(request, resolved, supervision);
  if (!has_open_order(resolved)) return answer;
  OtherOrders others = try_other_orders(resolved, request.effort, supervision);
  const Prediction& listed = answer.outcome.prediction;
  if (others.best && (!listed.fits() || others.step < listed.step)) {
    others.bound = std::min(others.bound, answer.lower_bound.value_or(Duration::max()));
    Request reordered = request;
    reordered.model = others.best;
    answer = search_answer(reordered, resolve_checked(reordered), supervision);
    answer.warnings.emplace_back(
        "the table's branches were reordered for a better split: layer numbers are as --layers "
        "lists them, and to simulate this plan, save it with -o");
  }
  account_for_orders(others, answer);
  return answer;
}

}  // namespace

Answer find_plan(const Request& request, const Supervision& supervision) {
  Answer answer = search_in_any_order(request, supervision);
  add_current(request, answer);
  return answer;
}

Answer simulate_plan(const Request& request) {
  Resolved resolved = resolve_checked(request);
  const Problem problem(resolved.question);
  const Plan plan = plan_as_given(problem, resolved.pins, resolved.assumptions);
  const Pins pins = pins_of(plan);

  Answer answer = begin_answer(problem, resolved, plan);
  answer.space = one_plan_alone;
  answer.confidence = confidence_in(problem, answer.outcome);
  answer.pipeline = pipeline_of(problem, plan);
  answer.baselines = compare_partitioners(problem, pins, answer.outcome);
  if (request.effort != 1) {
    answer.warnings.emplace_back("--effort has no effect: simulate does not search");
  }
  if (answer.outcome.prediction.fits()) {
    answer.status = Status::feasible;
    answer.lower_bound = answer.outcome.prediction.step;
  } else {
    answer.status = Status::infeasible;
    if (!request.is_brief) {
      answer.remedies = find_remedies(problem, Trials(request, resolved, plan));
    }
  }
  add_current(request, answer);
  return answer;
}

}  // namespace pipeplan
