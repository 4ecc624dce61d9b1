#include "planner/stage_table.h"

namespace pipeplan {

StageSummary::StageSummary(const StageCost& cost)
    : timing(cost.timing),
      resident(cost.memory.resident.total()),
      saved(cost.memory.saved.total()),
      pass_peak(std::max(cost.memory.forward.total(), cost.memory.backward.total())),
      other_peak(std::max(cost.memory.optimizer_step.total(), cost.memory.evaluation.total())),
      loading(cost.memory.loading.total()),
      host(cost.memory.host),
      slack(cost.memory.slack) {}

StageCosts::StageCosts(const Problem& problem, StageSetting setting, Budget& budget)
    : problem_(problem),
      setting_(std::move(setting)),
      budget_(budget),
      by_first_(problem.layer_count()) {}

void StageCosts::fill(int first) {
  constexpr std::int64_t work_per_stage = 16;
  const int count = problem_.layer_count() - first;
  budget_.spend(work_per_stage * count);
  StageBuilder builder(problem_.question, problem_.profile, setting_, first);
  by_first_[first].reserve(count);
  for (int i = 0; i < count; ++i) {
    builder.add_layer();
    by_first_[first].emplace_back(builder.cost());
  }
}

StageOptions StageTable::options(const Layout& layout, int stage, int kind) {
  StageOptions options{.limit = problem_.kinds[kind].limit, .in_flight = layout.held_by(stage)};
  for (const MemoryChoice choice : layout.choices_of(stage)) {
    const StageSetting setting = problem_.setting(kind, choice, layout.replicas > 1);
    StageCosts& costs = by_setting_.try_emplace(setting, problem_, setting, budget_).first->second;
    options.by_choice.push_back(&costs);
  }
  return options;
}

}  // namespace pipeplan
