#include "analysis/trials.h"

#include "analysis/request_flags.h"
#include "analysis/side_search.h"
#include "planner/pins.h"

namespace pipeplan {

namespace {

// A partitioner's cuts move with the job: one that counts trained parameters, with an adapter.
bool partitioner_gives(const Problem& problem, const Pins& asked, const Plan& plan) {
  if (plan.stage_count() == 1) return true;
  try {
    const std::string method = asked.partition.value_or(problem.target().default_partition);
    return nonempty_partition(problem, method, plan.stage_count()) == plan.split();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Trials::Trials(Request asked, const Resolved& resolved, const std::optional<Plan>& simulated)
    : asked_(std::move(asked)), start_(asked_), was_simulated_(simulated.has_value()) {
  start_.pins = simulated ? pins_of(*simulated) : resolved.pins;
  start_.job.global_batch = resolved.question.job.global_batch;
  start_.job.micro_batch = resolved.question.job.micro_batch;
  start_.job.microbatches.reset();
  if (resolved.pins.is_micro_batch_open && !simulated) start_.job.micro_batch.reset();
}

FlagEdit Trials::edit_for(Request changed, const Problem& problem, const Plan& plan) const {
  Request before = asked_;
  if (was_simulated_) {
    // `simulate` has to be told each choice that it would not make by itself.
    before.pins = start_.pins;
    changed.pins = pins_of(plan);
    if (asked_.pins.shares) {
      before.pins.shares = asked_.pins.shares;
      changed.pins.shares = plan.shares();
    }
    if (asked_.pins.chunks) {
      before.pins.chunks = asked_.pins.chunks;
      changed.pins.chunks = plan.stage_count() / plan.rank_count();
      if (changed.pins.chunks != before.pins.chunks) before.pins.schedule = asked_.pins.schedule;
    }
    // A list with a setting for each stage may have been all that said how many there are.
    if (listed_stages(asked_.pins) && !asked_.pins.split &&
        (changed.pins.recompute.size() < asked_.pins.recompute.size() ||
         changed.pins.offload.size() < asked_.pins.offload.size())) {
      before.pins.stages = asked_.pins.stages;
    }
    if (!asked_.pins.split && !partitioner_gives(problem, asked_.pins, plan)) {
      before.pins.split.reset();
    }
    if (changed.pins.split != before.pins.split) before.pins.partition = asked_.pins.partition;
    if (changed.cluster.gpus != before.cluster.gpus ||
        changed.pins.replicas != before.pins.replicas) {
      before.pins.stages.reset();
      before.pins.gpu_order.reset();
    }
  }
  // The batch flags stay as they were typed for as long as they mean the same.
  if (changed.job.micro_batch == start_.job.micro_batch &&
      changed.pins.replicas == start_.pins.replicas &&
      (changed.pins.shares || !asked_.pins.shares)) {
    changed.job.global_batch = before.job.global_batch;
    changed.job.micro_batch = before.job.micro_batch;
    changed.job.microbatches = before.job.microbatches;
    changed.pins.replicas = before.pins.replicas;
  } else if (!asked_.pins.replicas && plan.replicas() > 1) {
    before.pins.replicas.reset();
  }
  return flag_edit(before, changed);
}

std::optional<Option> Trials::plan_with(Planner planner, const Change& change) const {
  try {
    const Resolved resolved = resolve(change.request);
    const Problem problem(resolved.question);
    const std::optional<Outcome> outcome = planner(problem, checked_pins(problem, resolved.pins));
    if (!outcome) return std::nullopt;
    return Option{change.description, edit_for(change.request, problem, outcome->plan),
                  problem.at_size(outcome->plan.micro_batch).job, *outcome};
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// A quick search tells whether a change fits, but the user who pastes it gets the plan of a full
// one. The flags for `simulate` spell out whichever plan was found.
std::optional<Option> Trials::in_full(const Change& change, std::optional<Option> quick) const {
  if (!quick || was_simulated_) return quick;
  std::optional<Option> full = plan_with(best_as_planned, change);
  return full ? full : quick;
}

std::optional<Option> Trials::attempt(const Change& change) const {
  return in_full(change, plan_with(best_on_the_side, change));
}

std::optional<Option> Trials::smallest(int most,
                                       const std::function<Change(int)>& change_of_size) const {
  if (most < 1) return std::nullopt;
  std::optional<Option> best = plan_with(best_on_the_side, change_of_size(most));
  for (int too_small = 0; best && most - too_small > 1;) {
    const int size = too_small + (most - too_small) / 2;
    if (std::optional<Option> option = plan_with(best_on_the_side, change_of_size(size))) {
      best = std::move(option);
      most = size;
    } else {
      too_small = size;
    }
  }
  return in_full(change_of_size(most), best);
}

}  // namespace pipeplan
