#include "analysis/answer.h"

#include "analysis/comparisons.h"
#include "analysis/reasons.h"
#include "analysis/remedies.h"
#include "cost/measured.h"
#include "planner/layouts.h"
#include "planner/pins.h"
#include "planner/predict.h"
#include "planner/search.h"

namespace pipeplan {
namespace {

Resolved resolve_checked(const Request& request) {
  Resolved resolved = resolve(request);
  const Question& question = resolved.question;
  for (std::string& warning : check_measurements(question)) {
    resolved.warnings.push_back(std::move(warning));
  }
  if (const auto limit = beyond_executor(question.job); limit && question.target.is_executor) {
    resolved.warnings.push_back(*limit + ", so `pipeplan run` will refuse this plan");
  }
  return resolved;
}

// What both kinds of answer have, once the plan is known.
Answer begin_answer(const Problem& problem, const Resolved& resolved, const Plan& plan) {
  Answer answer{.question = problem.question,
                .profile = problem.profile,
                .outcome = predict(problem, plan),
                .assumptions = resolved.assumptions,
                .warnings = resolved.warnings};
  for (const std::string& phrase :
       cluster_assumptions(resolved.cluster, problem.cluster(), most_swapped_blocks(problem) > 0)) {
    answer.assumptions.push_back(phrase);
  }
  return answer;
}

}  // namespace

Answer find_plan(const Request& request) {
  const Resolved resolved = resolve_checked(request);
  const Problem problem(resolved.question);
  const Pins pins = checked_pins(problem, resolved.pins);
  const std::int64_t work = default_budget * request.effort;
  const SearchResult result = search(problem, pins, work);

  Answer answer = begin_answer(problem, resolved,
                               result.best ? *result.best : closest_plan(problem, pins, work / 20));
  const bool fits = answer.outcome.prediction.fits();
  answer.searched = true;
  answer.status = result.status == Status::unknown && fits ? Status::feasible : result.status;
  answer.lower_bound = result.lower_bound;
  answer.space = describe_space(problem, pins);
  answer.baselines = compare_partitioners(problem, pins, answer.outcome);
  if (fits) {
    answer.reasons = explain(problem, pins, answer.outcome);
    answer.alternatives = compare_shapes(problem, pins, answer.outcome.plan);
  } else {
    answer.remedies = find_remedies(problem, Trials(request, resolved, std::nullopt));
  }
  return answer;
}

Answer simulate_plan(const Request& request) {
  Resolved resolved = resolve_checked(request);
  const Problem problem(resolved.question);
  const Plan plan = plan_as_given(problem, resolved.pins, resolved.assumptions);
  const Pins pins = pins_of(plan);

  Answer answer = begin_answer(problem, resolved, plan);
  answer.space = describe_space(problem, pins);
  // Baselines and remedies are found by the search.
  if (is_plain(plan.schedule)) {
    answer.baselines = compare_partitioners(problem, pins, answer.outcome);
  }
  if (request.effort != 1) {
    answer.warnings.emplace_back("--effort has no effect: simulate does not search");
  }
  if (answer.outcome.prediction.fits()) {
    answer.status = Status::feasible;
    answer.lower_bound = answer.outcome.prediction.step;
  } else {
    answer.status = Status::infeasible;
    if (is_plain(plan.schedule)) {
      answer.remedies = find_remedies(problem, Trials(request, resolved, plan));
    }
  }
  return answer;
}

}  // namespace pipeplan
