#include "planner/placement.h"

#include <limits>

namespace pipeplan {

Placement::Placement(const Problem& problem, std::vector<int> order, int stages)
    : order_(std::move(order)),
      layers_(problem.layer_count()),
      stages_(stages),
      replicas_(static_cast<int>(order_.size()) / stages),
      host_share_{std::numeric_limits<std::int64_t>::max()} {
  const Cluster& cluster = problem.cluster();
  for (int replica = 0; replica < replicas_; ++replica) {
    const auto gpu = [&](int stage) { return order_[stage * replicas_ + replica]; };
    Group group{.tied_link = cluster.link(gpu(0), gpu(stages - 1))};
    for (int stage = 0; stage < stages; ++stage) {
      group.kinds.push_back(problem.kind_of[gpu(stage)]);
      if (stage > 0) group.links.push_back(cluster.link(gpu(stage - 1), gpu(stage)));
    }
    group_of_.push_back(static_cast<int>(std::ranges::find(groups_, group) - groups_.begin()));
    if (group_of_.back() == std::ssize(groups_)) groups_.push_back(std::move(group));
  }
  rings_.resize(stages);
  for (std::size_t stage = 0; stage < rings_.size() && replicas_ > 1; ++stage) {
    rings_[stage] = cluster.ring(std::span(order_).subspan(stage * replicas_, replicas_));
  }
  std::map<int, int> gpus_by_node;
  for (const int gpu : order_) ++gpus_by_node[cluster.gpus[gpu].node];
  for (const auto& [node, count] : gpus_by_node) {
    host_share_ = std::min(host_share_, Bytes{cluster.nodes[node].host_memory.count / count});
  }
}

Plan Placement::plan(ScheduleKind schedule, int microbatches, const std::vector<int>& split,
                     const std::vector<MemoryChoice>& choices,
                     const std::vector<int>& rank_of) const {
  Plan plan{schedule, std::vector(groups_.size(), ReplicaGroup{.microbatches = microbatches})};
  for (std::size_t stage = 0; stage <= split.size(); ++stage) {
    for (ReplicaGroup& group : plan.groups) {
      group.stages.push_back({.first_layer = stage == 0 ? 0 : split[stage - 1],
                              .end_layer = stage == split.size() ? layers_ : split[stage],
                              .memory = choices[stage]});
    }
    const std::size_t rank = rank_of.empty() ? stage : rank_of[stage];
    for (int replica = 0; replica < replicas_; ++replica) {
      plan.groups[group_of_[replica]].stages[stage].gpus.push_back(
          order_[rank * replicas_ + replica]);
    }
  }
  return plan;
}

}  // namespace pipeplan
