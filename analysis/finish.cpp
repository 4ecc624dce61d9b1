#include "analysis/finish.h"

#include <map>

#include "analysis/block_strategies.h"
#include "planner/custom_order.h"
#include "planner/predict.h"
#include "planner/rules.h"

namespace pipeplan {
namespace {

Plan as_listed_if_free(const Problem& problem, const Plan& plan) {
  std::vector<int> order = plan.gpu_order();
  if (std::ranges::is_sorted(order)) return plan;
  std::ranges::sort(order);
  std::vector<MemoryChoice> choices;
  for (const Stage& stage : plan.stages()) choices.push_back(stage.memory);
  const Outcome listed = predict(
      problem, Seating(problem, layout_of(plan), order, plan.shares()).plan(plan.split(), choices));
  const bool is_free =
      listed.prediction.fits() && listed.prediction.step <= predict(problem, plan).prediction.step;
  return is_free ? listed.plan : plan;
}

Refusal refuse_custom(const Problem& problem, const Plan& plan) {
  Layout layout = layout_of(plan);
  layout.schedule = ScheduleKind::custom;
  return refuse_share(problem.target(), layout, plan.microbatches());
}

// Plans that differed only in their schedules become the same, and the others may change places.
std::vector<Plan> all_customised(const Problem& problem, const std::vector<Plan>& plans) {
  std::map<Duration, Plan> by_step;
  for (const Plan& plan : plans) {
    if (refuse_custom(problem, plan)) continue;
    const Outcome custom = predict(problem, with_custom_order(problem, plan));
    if (custom.prediction.fits()) by_step.try_emplace(custom.prediction.step, custom.plan);
  }
  if (by_step.empty()) {
    return {in_pinned_order(problem, {.schedule = ScheduleKind::custom}, plans.front())};
  }
  std::vector<Plan> customised;
  customised.reserve(by_step.size());
  for (const auto& entry : by_step) customised.push_back(entry.second);
  return customised;
}

bool can_customise(const Plan& plan) {
  return plan.rank_count() > 1 && plan.rank_count() == plan.stage_count() &&
         plan.has_equal_shares();
}

std::vector<Plan> with_custom_orders(const Problem& problem, const Pins& pins,
                                     std::vector<Plan> plans) {
  if (pins.schedule == ScheduleKind::custom) return all_customised(problem, plans);
  if (pins.schedule || refuse_schedule(problem.target(), ScheduleKind::custom)) return plans;

  const auto start = std::ranges::find_if(plans, can_customise);
  if (start == plans.end() || refuse_custom(problem, *start)) return plans;
  const Outcome custom = predict(problem, with_custom_order(problem, *start));
  if (custom.prediction.fits() &&
      custom.prediction.step < predict(problem, plans.front()).prediction.step) {
    plans.insert(plans.begin(), custom.plan);
  }
  return plans;
}

}  // namespace

std::vector<Plan> finished_plans(const Problem& problem, const Pins& pins, const Plan& best,
                                 std::vector<Plan> runners_up) {
  std::vector<Plan> plans = std::move(runners_up);
  plans.insert(plans.begin(), pins.gpu_order ? best : as_listed_if_free(problem, best));
  plans = with_custom_orders(problem, pins, std::move(plans));
  if (pins.strategies) return plans;
  // From `best` and not its twin in the listed order, so that the listing cannot change the step.
  const Plan& start = plans.front().schedule == best.schedule ? best : plans.front();
  if (const std::optional<Plan> better = with_better_strategies(problem, start)) {
    plans.insert(plans.begin(), *better);
  }
  return plans;
}

std::optional<Plan> best_with_its_strategies(const Problem& problem, Pins pins, const Plan& plan,
                                             std::int64_t work, const Supervision& supervision) {
  const Sharding& sharding = plan.stages().front().sharding;
  if (pins.strategies || sharding.chosen.empty()) return std::nullopt;
  pins.strategies = sharding.chosen;
  pins.tensor = plan.tensor();
  pins.sequence = sharding.sequence;
  pins.context = sharding.context;
  pins.expert = sharding.expert;
  const std::optional<Plan> best = search(problem, pins, work, supervision).best;
  if (!best) return std::nullopt;
  const Plan finished = finished_plans(problem, pins, *best, {}).front();
  const bool is_faster =
      predict(problem, finished).prediction.step < predict(problem, plan).prediction.step;
  return is_faster ? std::optional(finished) : std::nullopt;
}

Plan in_pinned_order(const Problem& problem, const Pins& pins, const Plan& plan) {
  if (pins.schedule != ScheduleKind::custom) return plan;
  enforce(refuse_custom(problem, plan));
  return with_custom_order(problem, plan);
}

}  // namespace pipeplan
