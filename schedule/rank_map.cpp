#include "schedule/rank_map.h"

namespace pipeplan {

RankMap map_ranks(const Plan& plan, const std::vector<Boundary>& boundaries, bool trains_tied) {
  const std::vector<int> order = plan.gpu_order();
  const int replicas = plan.replicas();
  const int last = plan.stage_count() - 1;
  RankMap map;
  if (replicas > 1) map.replica_groups.resize(last + 1);
  for (int rank = 0; rank < std::ssize(order); ++rank) {
    const int index = rank / replicas;
    const Stage& stage = plan.stages()[index];
    map.ranks.push_back({order[rank], index, rank % replicas, stage.first_layer, stage.end_layer,
                         stage.memory.recompute});
    if (replicas > 1) map.replica_groups[index].push_back(rank);
    if (index == last) continue;
    map.wires.push_back({rank, rank + replicas, boundaries[index].activations, Pass::forward});
    map.wires.push_back({rank + replicas, rank, boundaries[index].gradients, Pass::backward});
    if (trains_tied && index == 0) map.tied_pairs.push_back({rank, rank + last * replicas});
  }
  return map;
}

}  // namespace pipeplan
