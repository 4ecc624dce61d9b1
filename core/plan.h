#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/names.h"
#include "core/schedule.h"

namespace pipeplan {

enum class Recompute { none, full };

inline const Names<Recompute>& names_of(Recompute /*tag*/) {
  static const Names<Recompute> names{{Recompute::none, "none"}, {Recompute::full, "full"}};
  return names;
}

// How a stage trades time for memory.
struct MemoryChoice {
  Recompute recompute = Recompute::none;
  int swapped_blocks = 0;

  auto operator<=>(const MemoryChoice&) const = default;
};

struct Stage {
  int first_layer = 0;
  int end_layer = 0;
  MemoryChoice memory;
  int tensor_parallel = 1;
  std::vector<int> gpus;  // Indices in the cluster: `tensor_parallel` for each replica in turn.
};

// Replicas that behave alike, so that one simulation serves them all.
struct ReplicaGroup {
  int microbatches = 0;  // For each replica.
  std::vector<Stage> stages;

  int replicas() const {
    return static_cast<int>(stages.front().gpus.size()) / stages.front().tensor_parallel;
  }
};

struct Plan {
  ScheduleKind schedule = ScheduleKind::one_f_one_b;
  std::vector<ReplicaGroup> groups;
  ListedOrder listed;  // For the schedules `custom` and `file`.

  // Summaries. The stages are those of the first group.
  const std::vector<Stage>& stages() const { return groups.front().stages; }
  int stage_count() const { return static_cast<int>(stages().size()); }
  // Of one replica. Stages that have the same GPUs are on one rank.
  int rank_count() const { return static_cast<int>(gpu_order().size()) / replicas(); }
  int microbatches() const { return groups.front().microbatches; }
  int replicas() const;
  std::vector<int> split() const;
  std::vector<Recompute> recompute() const;  // One entry if all stages agree.
  int swapped_blocks() const { return stages().front().memory.swapped_blocks; }

  // Every GPU by rank: all replicas of the first stage, then those of the next rank, and so on.
  std::vector<int> gpu_order() const;
};

// The parts of a plan that the user has decided.
struct Pins {
  std::optional<int> stages;  // In ranks, where a rank holds several.
  std::optional<int> replicas;
  std::optional<ScheduleKind> schedule;
  std::vector<Recompute> recompute;  // None, one for all stages, or one for each.
  std::optional<int> swapped_blocks;
  std::optional<std::vector<int>> split;
  std::optional<std::string> partition;
  std::optional<std::vector<int>> gpu_order;
  std::optional<int> chunks;
  ListedOrder listed;
};

// Pins that leave no choice but this plan.
Pins pins_of(const Plan& plan);

using FlagValues = std::vector<std::pair<std::string, std::string>>;
FlagValues flag_values(const Pins& pins);
std::string command_words(const FlagValues& flags);

// The fewest flags with which `pipeplan simulate` gives this plan.
std::string flags_of(const Plan& plan);

}  // namespace pipeplan
