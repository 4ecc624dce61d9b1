#pragma once

#include <optional>
#include <vector>

#include "core/plan.h"
#include "core/units.h"

namespace pipeplan {

// The sizes of the two messages that cross a cut for each micro-batch.
struct Boundary {
  Bytes activations;
  Bytes gradients;
};

// One direction between two ranks. Its messages all have one size, and match by order alone.
struct Wire {
  int from = 0;
  int to = 0;
  Bytes size;
  Pass pass = Pass::forward;

  bool operator==(const Wire&) const = default;
};

struct RankRole {
  int gpu = 0;  // In the cluster.
  int stage = 0;
  int replica = 0;
  int first_layer = 0;
  int end_layer = 0;
  Recompute recompute = Recompute::none;
};

// Who holds what, and who talks to whom. Ranks are numbered as in Plan::gpu_order.
struct RankMap {
  std::vector<RankRole> ranks;
  std::vector<Wire> wires;
  std::vector<std::vector<int>> tied_pairs;      // Each sums the gradient of a shared embedding.
  std::vector<std::vector<int>> replica_groups;  // Each sums all gradients of a stage.
};

// `boundaries` has an entry for each cut of the plan.
RankMap map_ranks(const Plan& plan, const std::vector<Boundary>& boundaries, bool trains_tied);

}  // namespace pipeplan
