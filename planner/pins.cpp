#include "planner/pins.h"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "core/limits.h"
#include "planner/any_schedule.h"
#include "planner/partitioners.h"
#include "planner/placement.h"

namespace pipeplan {
namespace {

void check_split(const Pins& pins, int layers) {
  if (pins.partition) {
    throw InputError("--partition", "--split already gives the cuts", "use one of the two");
  }
  const std::vector<int>& split = pins.split.value();
  const std::string rule = fmt::format(
      "list the first layer of each stage after the first, rising, from 1 to {} "
      "(--layers lists them)",
      layers - 1);
  for (std::size_t i = 0; i < split.size(); ++i) {
    const std::string place = fmt::format("--split, entry {}", i + 1);
    const int cut = split[i];
    const int previous = i == 0 ? 0 : split[i - 1];
    if (cut > layers) {
      throw InputError(
          place, fmt::format("{} is out of range: the layers are 0 to {}", cut, layers - 1), rule);
    }
    if (cut < previous) {
      throw InputError(place, fmt::format("{} is out of order: it comes after {}", cut, previous),
                       rule);
    }
    if (cut == previous || cut == layers) {
      throw InputError(
          place, fmt::format("{} leaves stage {} empty", cut, cut == previous ? i : i + 1), rule);
    }
  }
}

// Several pins can each fix the number of stages.
void imply_stages(Pins& pins, int stages, const std::string& flag, const std::string& fix) {
  if (pins.stages && *pins.stages != stages) {
    throw InputError(flag,
                     fmt::format("it has the wrong length: it makes {}, but the plan has {}",
                                 counted(stages, "stage"), *pins.stages),
                     fix);
  }
  pins.stages = stages;
}

void check_order(const Problem& problem, Pins& pins, const std::vector<int>& order) {
  std::set<int> seen;
  for (const int gpu : order) {
    if (gpu >= problem.gpu_count() || !seen.insert(gpu).second) {
      throw InputError(
          "--order",
          fmt::format("GPU {} {}", gpu,
                      gpu < problem.gpu_count() ? "comes twice" : "does not exist"),
          fmt::format("list GPUs from 0 to {}, each at most once", problem.gpu_count() - 1));
    }
  }
  const int count = static_cast<int>(order.size());
  if (!pins.stages) pins.stages = std::max(1, count / pins.replicas.value_or(1));
  if (!pins.replicas) pins.replicas = 1;
  if (*pins.stages * std::int64_t{*pins.replicas} != count) {
    throw InputError(
        "--order",
        fmt::format("it lists {}, for {} of {}", counted(count, "GPU"),
                    counted(*pins.replicas, "replica"), counted(*pins.stages, "stage")),
        "list one GPU for each replica of each stage, or set --pp and --dp to match");
  }
}

void check_swapping(const Problem& problem, Pins& pins, int blocks) {
  const std::string flag = "--swap-blocks";
  if (!problem.target().swaps_blocks) {
    throw InputError(flag, "the target " + problem.target().name + " cannot swap blocks",
                     "leave it out, or plan --for diffusion-pipe");
  }
  if (!problem.question.job.lora || !problem.question.model.config) {
    throw InputError(flag, "only a model's frozen blocks can be swapped",
                     "use --model with --lora");
  }
  if (pins.stages.value_or(1) != 1) {
    throw InputError(flag, "blocks cannot be swapped in a pipeline", "use --pp 1, or leave it out");
  }
  if (blocks > most_swapped_blocks(problem)) {
    throw InputError(flag, fmt::format("{} would leave fewer than two blocks on the GPU", blocks),
                     fmt::format("swap at most {}", most_swapped_blocks(problem)));
  }
  pins.stages = 1;
}

void check_counts(const Problem& problem, const Pins& pins) {
  const int stages = pins.stages.value_or(1);
  const int replicas = pins.replicas.value_or(1);
  const char* stage_flag = pins.split ? "--split" : "--pp";
  if (stages > problem.layer_count()) {
    throw InputError(stage_flag,
                     fmt::format("{} stages leave some empty: the model has {}", stages,
                                 counted(problem.layer_count(), "layer")),
                     "use fewer stages");
  }
  if (std::int64_t{stages} * replicas > problem.gpu_count()) {
    throw InputError(stages > problem.gpu_count() ? stage_flag : "--dp",
                     fmt::format("{} of {} would take {} GPUs, and the cluster has {}",
                                 counted(replicas, "replica"), counted(stages, "stage"),
                                 std::int64_t{stages} * replicas, problem.gpu_count()),
                     pins.split ? "give one cut fewer than there are GPUs in a replica"
                                : "lower --pp or --dp, or list more GPUs");
  }
  const int microbatches = problem.question.job.microbatches();
  if (microbatches % replicas != 0) {
    throw InputError("--dp",
                     fmt::format("{} cannot be shared evenly among {} replicas",
                                 counted(microbatches, "micro-batch"), replicas),
                     "make --global-batch a multiple of --micro-batch times --dp");
  }
}

std::vector<int> nonempty_partition(const Problem& problem, const std::string& method, int stages) {
  std::vector<int> split = partition(method, problem.profile, problem.target(), stages);
  if (has_empty_stage(split, problem.layer_count())) {
    throw InputError("--partition",
                     fmt::format("{} gives the split {}, which leaves a stage empty", quote(method),
                                 join(split, ",")),
                     "use fewer stages, another partitioner or --split");
  }
  return split;
}

}  // namespace

int most_swapped_blocks(const Problem& problem) {
  const Question& question = problem.question;
  const bool can_swap = question.target.swaps_blocks && question.job.lora && question.model.config;
  return can_swap ? std::max(0, problem.profile.block_count() - 2) : 0;
}

bool can_simulate(int stages, int microbatches) {
  return microbatches <= limits::microbatches &&
         std::int64_t{stages} * microbatches <= limits::stage_microbatches;
}

InputError too_many_microbatches(int stages, int microbatches) {
  return {"--global-batch",
          fmt::format("{} on {} is over the limit of {} a replica, or {} over all its stages",
                      counted(microbatches, "micro-batch"), counted(stages, "stage"),
                      limits::microbatches, limits::stage_microbatches),
          "lower it, or raise --micro-batch or --dp"};
}

void check_schedule(const Target& target, ScheduleKind kind) {
  if (Target::allows(target.schedules, kind)) return;
  throw InputError(
      "--schedule", target.name + " cannot run " + name_of(kind),
      "use " + join(name_list(target.schedules), " or ") + ", or simulate it --for ideal");
}

Pins checked_pins(const Problem& problem, Pins pins) {
  const Target& target = problem.target();
  const ScheduleKind kind = pins.schedule.value_or(ScheduleKind::one_f_one_b);
  check_schedule(target, kind);
  if (!is_plain(kind)) {
    throw InputError("--schedule", "the search covers only 1f1b and gpipe",
                     "try " + name_of(kind) + " on a split of your own with `pipeplan simulate`");
  }
  if (pins.chunks.value_or(1) != 1) {
    throw InputError("--chunks", name_of(kind) + " has one stage a rank",
                     "simulate --schedule interleaved, or leave it out");
  }
  if (pins.split) {
    check_split(pins, problem.layer_count());
    imply_stages(pins, static_cast<int>(pins.split->size()) + 1, "--split",
                 "give one cut fewer than --pp, or leave --pp out");
  }
  if (pins.recompute.size() > 1) {
    if (!target.recomputes_per_stage) {
      throw InputError("--recompute", target.name + " has one setting for all stages", "give one");
    }
    imply_stages(pins, static_cast<int>(pins.recompute.size()), "--recompute",
                 "give one setting, or one for each stage");
  }
  if (const auto order = pins.gpu_order) check_order(problem, pins, *order);
  if (const int blocks = pins.swapped_blocks.value_or(0); blocks > 0) {
    check_swapping(problem, pins, blocks);
  }
  check_counts(problem, pins);
  if (pins.partition && pins.stages) {
    pins.split = nonempty_partition(problem, *pins.partition, *pins.stages);
    pins.partition.reset();
  }
  return pins;
}

std::vector<int> split_as_given(const Problem& problem, const Pins& pins, int stages,
                                std::vector<std::string>& assumptions) {
  if (pins.split) {
    check_split(pins, problem.layer_count());
    return *pins.split;
  }
  const std::string& usual = problem.target().default_partition;
  if (!pins.partition && stages > 1) assumptions.push_back("the " + usual + " split");
  return nonempty_partition(problem, pins.partition.value_or(usual), stages);
}

std::vector<MemoryChoice> choices_as_given(const Problem& problem, const Pins& pins, int stages,
                                           std::vector<std::string>& assumptions) {
  std::vector<Recompute> settings = pins.recompute;
  if (settings.empty()) {
    settings = {problem.target().default_recompute};
    assumptions.push_back("recomputation: " + name_of(settings[0]));
  }
  std::vector<MemoryChoice> choices;
  choices.reserve(stages);
  for (int stage = 0; stage < stages; ++stage) {
    choices.push_back({settings[stage % settings.size()], pins.swapped_blocks.value_or(0)});
  }
  return choices;
}

Plan plan_as_given(const Problem& problem, Pins pins, std::vector<std::string>& assumptions) {
  const ScheduleKind kind = pins.schedule.value_or(ScheduleKind::one_f_one_b);
  if (!is_plain(kind)) return plan_with_any_schedule(problem, pins, assumptions);
  pins = checked_pins(problem, pins);
  const int replicas = pins.replicas.value_or(1);
  const int stages =
      pins.stages.value_or(std::min(problem.gpu_count() / replicas, problem.layer_count()));
  const int microbatches = problem.question.job.microbatches() / replicas;
  if (!can_simulate(stages, microbatches)) throw too_many_microbatches(stages, microbatches);

  if (!pins.stages) assumptions.push_back(counted(stages, "stage"));
  if (!pins.replicas && problem.gpu_count() >= 2 * stages) assumptions.emplace_back("1 replica");
  const std::vector<int> split = split_as_given(problem, pins, stages, assumptions);
  if (!pins.schedule && stages > 1) assumptions.emplace_back("the 1f1b schedule");
  const std::vector<MemoryChoice> choices = choices_as_given(problem, pins, stages, assumptions);

  std::vector<int> listed(static_cast<std::size_t>(stages) * replicas);
  std::iota(listed.begin(), listed.end(), 0);
  return Placement(problem, pins.gpu_order.value_or(listed), stages)
      .plan(kind, microbatches, split, choices);
}

}  // namespace pipeplan
