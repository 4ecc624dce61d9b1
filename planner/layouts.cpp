#include "planner/layouts.h"

#include "planner/partitioners.h"
namespace pipeplan {
namespace {

using StageChoices = std::vector<std::vector<MemoryChoice>>;

std::vector<ScheduleKind> allowed_schedules(const Target& target, const Pins& pins) {
  if (pins.schedule) return {*pins.schedule};
  if (!target.schedules.empty()) return target.schedules;
  return {ScheduleKind::one_f_one_b, ScheduleKind::gpipe};
}

std::vector<MemoryChoice> with_swapping(const Problem& problem, const Pins& pins, int stages,
                                        Recompute recompute) {
  std::vector<MemoryChoice> choices;
  const int most = pins.swapped_blocks.value_or(stages == 1 ? most_swapped_blocks(problem) : 0);
  for (int blocks = pins.swapped_blocks.value_or(0); blocks <= most; ++blocks) {
    choices.push_back({recompute, blocks});
  }
  return choices;
}

// Choices share a list only if each is no faster than the one before, so that the first that fits
// is the best.
std::vector<StageChoices> memory_settings(const Problem& problem, const Pins& pins, int stages) {
  const auto list = [&](Recompute recompute) {
    return with_swapping(problem, pins, stages, recompute);
  };
  if (!pins.recompute.empty()) {
    StageChoices pinned;
    for (const Recompute recompute : pins.recompute) pinned.push_back(list(recompute));
    return {pinned};
  }
  if (!problem.profile.knows_checkpoints) return {{list(Recompute::none)}};
  if (problem.target().recomputes_per_stage && stages > 1) {
    return {{{{Recompute::none}, {Recompute::full}}}};
  }
  return {{list(Recompute::none)}, {list(Recompute::full)}};
}

std::vector<int> replica_counts(const Problem& problem, const Pins& pins) {
  if (pins.replicas) return {*pins.replicas};
  std::vector<int> counts;
  for (int count = 1; count <= problem.gpu_count(); ++count) {
    if (problem.question.job.microbatches() % count == 0) counts.push_back(count);
  }
  return counts;
}

void add_variants(const Problem& problem, const Pins& pins, Layout layout,
                  std::vector<Layout>& all) {
  std::vector<ScheduleKind> schedules = allowed_schedules(problem.target(), pins);
  // Without two stages and two micro-batches, all schedules take the same time.
  if (layout.stages == 1 || layout.microbatches == 1) schedules.resize(1);
  for (const ScheduleKind schedule : schedules) {
    for (const StageChoices& choices : memory_settings(problem, pins, layout.stages)) {
      layout.schedule = schedule;
      layout.choices = choices;
      all.push_back(layout);
    }
  }
}

}  // namespace

std::vector<Layout> list_layouts(const Problem& problem, const Pins& pins) {
  const int layers = problem.layer_count();
  const int all_microbatches = problem.question.job.microbatches();
  const std::vector<int> counts = replica_counts(problem, pins);
  const int most_stages = pins.stages.value_or(std::min(layers, problem.gpu_count() / counts[0]));
  std::vector<Layout> layouts;
  for (int stages = pins.stages.value_or(1); stages <= most_stages; ++stages) {
    Layout layout{.stages = stages, .layers = layers, .split = pins.split};
    if (pins.partition) {
      layout.split = partition(*pins.partition, problem.profile, problem.target(), stages);
      if (has_empty_stage(*layout.split, layers)) continue;
    }
    for (const int replicas : counts) {
      layout.replicas = replicas;
      layout.microbatches = all_microbatches / replicas;
      if (layout.gpus() <= problem.gpu_count()) {
        add_variants(problem, pins, layout, layouts);
      }
    }
  }
  if (std::ranges::none_of(layouts, &Layout::is_simulable)) {
    throw too_many_microbatches(pins.stages.value_or(1), all_microbatches / counts[0]);
  }
  return layouts;
}

std::string describe_space(const Problem& problem, const Pins& pins) {
  const bool has_several = problem.gpu_count() > 1;
  const bool can_pipeline = has_several && pins.stages.value_or(2) > 1;
  const std::vector<std::pair<bool, std::string>> parts{
      {can_pipeline && !pins.split && !pins.partition, "cuts"},
      {has_several && !pins.gpu_order, "GPU order"},
      {has_several && !pins.stages, "stages"},
      {!pins.replicas && problem.gpu_count() >= 2 * pins.stages.value_or(1), "replicas"},
      {can_pipeline && allowed_schedules(problem.target(), pins).size() > 1, "schedule"},
      {pins.recompute.empty() && problem.profile.knows_checkpoints, "recomputation"},
      {!pins.swapped_blocks && pins.stages.value_or(1) == 1 && most_swapped_blocks(problem) > 0,
       "block swapping"}};
  std::vector<std::string> open;
  for (const auto& [is_open, name] : parts) {
    if (is_open) open.push_back(name);
  }
  return open.empty() ? "this plan alone" : join(open);
}

}  // namespace pipeplan
