#include "planner/any_schedule.h"

#include <fmt/core.h>

#include <numeric>

#include "planner/pins.h"
#include "planner/placement.h"
#include "planner/predict.h"
#include "schedule/checker.h"
#include "schedule/custom.h"
#include "schedule/generators.h"
#include "schedule/looped.h"
#include "schedule/order_file.h"

namespace pipeplan {
namespace {

// The number of stages that the lists among the pins are for.
std::optional<int> listed_stages(const Pins& pins) {
  if (pins.split) return static_cast<int>(pins.split->size()) + 1;
  if (pins.recompute.size() > 1) return static_cast<int>(pins.recompute.size());
  return std::nullopt;
}

void check_microbatches(ScheduleKind kind, int ranks, int microbatches) {
  const bool interleaves =
      kind == ScheduleKind::interleaved || kind == ScheduleKind::interleaved_zb;
  if (interleaves && !can_interleave(ranks, microbatches)) {
    throw InputError("--microbatches",
                     fmt::format("{} do not make equal rounds on {} ranks", microbatches, ranks),
                     fmt::format("use a multiple of {}", ranks));
  }
  if (kind == ScheduleKind::dual_pipe_v && microbatches < 2 * ranks) {
    throw InputError("--microbatches",
                     fmt::format("dualpipev needs two for each of its {} ranks", ranks),
                     fmt::format("use at least {}", 2 * ranks));
  }
}

Schedule order_in_file(const ListedOrder& listed, int microbatches) {
  Schedule schedule = parse_order(listed.csv, listed.file);
  int seen = 0;
  for (const int rank : ranks_of_stages(schedule)) {
    if (rank > seen) {
      throw InputError(printable(listed.file),
                       "the rows are not in the order of their first stages",
                       "sort them so, and place the GPUs with --order");
    }
    if (rank == seen) ++seen;
  }
  const int listed_count =
      std::ranges::max(schedule.by_rank[0], {}, &Action::microbatch).microbatch + 1;
  if (listed_count != microbatches) {
    throw InputError(printable(listed.file),
                     fmt::format("it orders {}, and a replica has {}",
                                 counted(listed_count, "micro-batch"), microbatches),
                     fmt::format("add --microbatches {}", listed_count));
  }
  return schedule;
}

// Settles the ranks and chunks, and returns an order that has them.
Schedule shape_of(const Problem& problem, const Pins& pins, int microbatches,
                  std::vector<std::string>& assumptions) {
  const ScheduleKind kind = pins.schedule.value();
  if (kind == ScheduleKind::file) return order_in_file(pins.listed, microbatches);
  const int replicas = pins.replicas.value_or(1);
  const std::optional<int> stages = listed_stages(pins);
  std::optional<int> chunks = fixed_chunks(kind) ? fixed_chunks(kind) : pins.chunks;
  int ranks = problem.gpu_count() / replicas;
  if (stages && chunks) ranks = *stages / *chunks;
  if (pins.gpu_order) ranks = static_cast<int>(pins.gpu_order->size()) / replicas;
  ranks = std::max(pins.stages.value_or(ranks), 1);
  if (!chunks && stages) chunks = std::max(*stages / ranks, 1);
  if (!chunks) assumptions.emplace_back("2 stages a rank (--chunks)");

  const std::int64_t all = std::int64_t{ranks} * chunks.value_or(2);
  if (all > problem.layer_count()) {
    throw InputError("--schedule",
                     fmt::format("{} makes {} stages, and the model has {}", name_of(kind), all,
                                 counted(problem.layer_count(), "layer")),
                     "lower --pp or --chunks");
  }
  if (!can_simulate(static_cast<int>(all), microbatches)) {
    throw too_many_microbatches(static_cast<int>(all), microbatches);
  }
  check_microbatches(kind, ranks, microbatches);
  // A custom order needs the stages' costs, and starts from this one.
  return make_schedule(kind == ScheduleKind::custom ? ScheduleKind::one_f_one_b : kind, ranks,
                       microbatches, chunks.value_or(2));
}

void check_shape(const Pins& pins, int ranks, int stages) {
  const std::string shape =
      fmt::format("the schedule has {} on {}", counted(stages, "stage"), counted(ranks, "rank"));
  if (pins.stages.value_or(ranks) != ranks) throw InputError("--pp", shape, "leave it out");
  if (pins.chunks && *pins.chunks * ranks != stages) {
    throw InputError("--chunks", shape, "leave it out");
  }
  if (pins.split && std::ssize(*pins.split) != stages - 1) {
    throw InputError("--split", "it has the wrong length: " + shape,
                     fmt::format("give {}", counted(stages - 1, "cut")));
  }
  if (pins.recompute.size() > 1 && std::ssize(pins.recompute) != stages) {
    throw InputError("--recompute", "it has the wrong length: " + shape,
                     "give one setting, or one for each stage");
  }
}

// Each stage at its slowest and tightest, over all replicas.
std::vector<StageLoad> loads_of(const Problem& problem, const Plan& plan) {
  std::vector<StageLoad> loads(plan.stage_count(),
                               {.room = {std::numeric_limits<std::int64_t>::max()}});
  for (const ReplicaGroup& group : plan.groups) {
    for (std::size_t i = 0; i < loads.size(); ++i) {
      const Stage& stage = group.stages[i];
      const int kind = problem.kind_of[stage.gpus[0]];
      const StageCost cost = stage_cost(problem.question, problem.profile,
                                        problem.setting(kind, stage.memory, plan.replicas() > 1),
                                        stage.first_layer, stage.end_layer);
      const StageMemory& memory = cost.memory;
      const StageTiming& time = cost.timing;
      StageLoad& load = loads[i];
      load.forward = std::max(load.forward, time.forward);
      load.input_gradient = std::max(load.input_gradient, time.backward - time.weight_gradient);
      load.weight_gradient = std::max(load.weight_gradient, time.weight_gradient);
      load.kept = std::max(load.kept, memory.kept.total());
      load.saved = std::max({load.saved, memory.saved.total(), load.kept});
      const Bytes working =
          std::max({memory.forward.total(), memory.backward.total(), load.saved}) - load.saved;
      load.room =
          std::min(load.room, problem.kinds[kind].limit - memory.resident.total() - working);
      if (i + 1 == loads.size()) continue;
      const Link link = problem.cluster().link(stage.gpus[0], group.stages[i + 1].gpus[0]);
      load.delay = std::max(load.delay, link.transfer_time(time.output));
    }
  }
  return loads;
}

// The plan's own order stays unless another fits better or is faster.
void customise(const Problem& problem, Plan& plan) {
  const auto score = [&](const Plan& tried) {
    const Prediction prediction = predict(problem, tried).prediction;
    return std::pair(std::max(prediction.excess(), Bytes{}), prediction.step);
  };
  auto best = score(plan);
  Plan tried = plan;
  for (const Schedule& order : custom_orders(loads_of(problem, plan), plan.microbatches())) {
    tried.listed.csv = order_csv(order);
    if (const auto result = score(tried); result < best) {
      best = result;
      plan.listed = tried.listed;
    }
  }
}

}  // namespace

Plan plan_with_any_schedule(const Problem& problem, const Pins& pins,
                            std::vector<std::string>& assumptions) {
  const ScheduleKind kind = pins.schedule.value();
  check_schedule(problem.target(), kind);
  checked_pins(problem, {.replicas = pins.replicas, .swapped_blocks = pins.swapped_blocks});
  const int replicas = pins.replicas.value_or(1);
  const int microbatches = problem.question.job.microbatches() / replicas;
  const Schedule schedule = shape_of(problem, pins, microbatches, assumptions);
  const std::vector<int> rank_of = ranks_of_stages(schedule);
  const int ranks = static_cast<int>(schedule.by_rank.size());
  const int stages = static_cast<int>(rank_of.size());
  check_shape(pins, ranks, stages);
  checked_pins(problem, {.stages = ranks, .replicas = replicas, .gpu_order = pins.gpu_order});
  const std::vector<int> split = split_as_given(problem, pins, stages, assumptions);
  const std::vector<MemoryChoice> choices = choices_as_given(problem, pins, stages, assumptions);

  std::vector<int> order(static_cast<std::size_t>(ranks) * replicas);
  std::iota(order.begin(), order.end(), 0);
  Plan plan = Placement(problem, pins.gpu_order.value_or(order), ranks)
                  .plan(kind, microbatches, split, choices, rank_of);
  if (kind == ScheduleKind::file || kind == ScheduleKind::custom) {
    plan.listed = {kind == ScheduleKind::file ? pins.listed.file : "", order_csv(schedule)};
  }
  if (kind == ScheduleKind::custom) customise(problem, plan);
  return plan;
}

}  // namespace pipeplan
