#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/pins.h"
#include "schedule/generators.h"

namespace pipeplan {

// A family of plans that differ only in their GPUs, their cuts and their stages' memory choices.
struct Layout {
  int stages = 1;
  int replicas = 1;
  int microbatches = 1;
  int layers = 1;
  ScheduleKind schedule = ScheduleKind::one_f_one_b;
  // Fastest first: one list for all stages, or one for each.
  std::vector<std::vector<MemoryChoice>> choices;
  std::optional<std::vector<int>> split;

  bool is_simulable() const { return can_simulate(stages, microbatches); }
  int gpus() const { return stages * replicas; }
  int held_by(int stage) const { return in_flight(schedule, stages, microbatches, stage); }
  const std::vector<MemoryChoice>& choices_of(int stage) const {
    return choices[stage % choices.size()];
  }

  // The range of layers at which a stage can start. The stage after the last starts at the end.
  int earliest_start(int stage) const { return fixed_start(stage).value_or(stage); }
  int latest_start(int stage) const { return fixed_start(stage).value_or(layers - stages + stage); }

 private:
  std::optional<int> fixed_start(int stage) const {
    if (stage == 0) return 0;
    if (stage == stages) return layers;
    return split ? std::optional((*split)[stage - 1]) : std::nullopt;
  }
};

// All that checked pins and the target allow, simplest first. At least one can be simulated.
std::vector<Layout> list_layouts(const Problem& problem, const Pins& pins);

// In words, what those layouts leave open.
std::string describe_space(const Problem& problem, const Pins& pins);

}  // namespace pipeplan
