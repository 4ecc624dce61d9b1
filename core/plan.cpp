#include "core/plan.h"

#include <set>

namespace pipeplan {

namespace {

bool is_as_listed(const std::vector<int>& order) {
  return std::ranges::is_sorted(order) && order.back() + 1 == std::ssize(order);
}

}  // namespace

int Plan::replicas() const {
  int count = 0;
  for (const ReplicaGroup& group : groups) count += group.replicas();
  return count;
}

std::vector<int> Plan::split() const {
  std::vector<int> cuts;
  for (int stage = 1; stage < stage_count(); ++stage) cuts.push_back(stages()[stage].first_layer);
  return cuts;
}

std::vector<Recompute> Plan::recompute() const {
  std::vector<Recompute> settings;
  for (const Stage& stage : stages()) settings.push_back(stage.memory.recompute);
  if (std::ranges::count(settings, settings.front()) == stage_count()) settings.resize(1);
  return settings;
}

std::vector<int> Plan::gpu_order() const {
  std::vector<int> order;
  std::set<int> seen;
  for (int stage = 0; stage < stage_count(); ++stage) {
    if (!is_plain(schedule) && !seen.insert(stages()[stage].gpus.front()).second) continue;
    for (const ReplicaGroup& group : groups) {
      const std::vector<int>& gpus = group.stages[stage].gpus;
      order.insert(order.end(), gpus.begin(), gpus.end());
    }
  }
  return order;
}

Pins pins_of(const Plan& plan) {
  return {.stages = plan.rank_count(),
          .replicas = plan.replicas(),
          .schedule = plan.schedule,
          .recompute = plan.recompute(),
          .swapped_blocks = plan.swapped_blocks(),
          .split = plan.split(),
          .gpu_order = plan.gpu_order(),
          .listed = plan.listed};
}

FlagValues flag_values(const Pins& pins) {
  FlagValues flags;
  if (pins.stages) flags.emplace_back("--pp", std::to_string(*pins.stages));
  if (pins.split && !pins.split->empty()) flags.emplace_back("--split", join(*pins.split, ","));
  if (pins.partition) flags.emplace_back("--partition", shell_word(*pins.partition));
  if (pins.schedule) {
    flags.emplace_back("--schedule", pins.schedule == ScheduleKind::file
                                         ? shell_word(pins.listed.file)
                                         : name_of(*pins.schedule));
  }
  if (pins.chunks) flags.emplace_back("--chunks", std::to_string(*pins.chunks));
  if (pins.replicas) flags.emplace_back("--dp", std::to_string(*pins.replicas));
  if (pins.gpu_order) flags.emplace_back("--order", join(*pins.gpu_order, ","));
  if (!pins.recompute.empty()) {
    flags.emplace_back("--recompute", join(name_list(pins.recompute), ","));
  }
  if (pins.swapped_blocks) {
    flags.emplace_back("--swap-blocks", std::to_string(*pins.swapped_blocks));
  }
  return flags;
}

std::string command_words(const FlagValues& flags) {
  std::vector<std::string> words;
  for (const auto& [flag, value] : flags) words.insert(words.end(), {flag, value});
  return join(words, " ");
}

std::string flags_of(const Plan& plan) {
  Pins pins = pins_of(plan);
  if (plan.stage_count() > 1 && is_plain(plan.schedule)) pins.stages.reset();
  if (plan.stage_count() == 1 && is_plain(plan.schedule)) pins.schedule.reset();
  if (plan.replicas() == 1) pins.replicas.reset();
  if (is_as_listed(plan.gpu_order())) pins.gpu_order.reset();
  if (plan.swapped_blocks() == 0) pins.swapped_blocks.reset();
  return command_words(flag_values(pins));
}

}  // namespace pipeplan
