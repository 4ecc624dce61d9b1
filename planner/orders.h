#pragma once

#include <functional>
#include <vector>

#include "planner/problem.h"

namespace pipeplan {

// Lists ways to lay GPUs over stages and replicas, as `Placement` takes them.
class Orders {
 public:
  Orders(const Problem& problem, const Pins& pins);

  // A few that keep like GPUs together, with the order as listed first.
  std::vector<std::vector<int>> likely(int stages, int replicas) const;

  // One of each set of orders that differ only by swapping like GPUs, like nodes or replicas. Those
  // that share their last stages come together. False if it had to leave some out.
  bool for_each(int stages, int replicas, Budget& budget,
                const std::function<void(const std::vector<int>&)>& visit) const;

 private:
  // Like GPUs of one node.
  struct Pool {
    int node = 0;
    std::vector<int> gpus;
  };
  class Walk;

  void find_pools(const Problem& problem);
  void sort_by_kind(const Problem& problem);

  std::optional<std::vector<int>> pinned_;
  std::vector<Pool> pools_;
  std::vector<int> twin_before_;  // By node: the nearest earlier node that is like it, or -1.
  std::vector<std::vector<int>> queues_;  // All GPUs, in several orders of preference.
};

}  // namespace pipeplan
