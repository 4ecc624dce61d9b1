#include "analysis/ties.h"

#include <numeric>

#include "planner/predict.h"

namespace pipeplan {
namespace {

// The GPUs' indices, with nodes and their cards sorted by all that a prediction depends on.
std::vector<int> sorted_listing(const Cluster& cluster) {
  using Card = std::tuple<std::string, Bytes, Bytes>;
  const auto card_of = [&](int gpu) {
    return Card{cluster.gpus[gpu].type, cluster.gpus[gpu].memory, cluster.gpus[gpu].reserve};
  };
  std::vector<int> order(cluster.gpus.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, card_of);
  std::vector<std::vector<Card>> cards(cluster.nodes.size());
  for (const int gpu : order) cards[cluster.gpus[gpu].node].push_back(card_of(gpu));
  std::ranges::stable_sort(order, {}, [&](int gpu) {
    const int& index = cluster.gpus[gpu].node;
    const Node& node = cluster.nodes[index];
    return std::tie(cards[index], node.link, node.host_link, node.host_memory, node.nics, index);
  });
  return order;
}

Cluster listed_as(const Cluster& cluster, const std::vector<int>& order) {
  Cluster result{.network = cluster.network};
  int last_node = -1;
  for (const int index : order) {
    Gpu gpu = cluster.gpus[index];
    if (std::exchange(last_node, gpu.node) != gpu.node) {
      result.nodes.push_back(cluster.nodes[gpu.node]);
    }
    gpu.node = static_cast<int>(result.nodes.size()) - 1;
    result.gpus.push_back(std::move(gpu));
  }
  return result;
}

}  // namespace

Plan optimum_of_any_listing(const Problem& problem, const Pins& pins, const Plan& optimum,
                            std::int64_t work, const Supervision& supervision) {
  const bool may_gain = problem.target().is_executor && !pins.strategies && !pins.gpu_order &&
                        optimum.tensor() != std::vector{1};
  if (!may_gain) return optimum;
  const std::vector<int> order = sorted_listing(problem.cluster());
  if (std::ranges::is_sorted(order)) return optimum;

  Question sorted = problem.question;
  sorted.cluster = listed_as(problem.cluster(), order);
  std::optional<Plan> again = search(Problem(std::move(sorted)), pins, work, supervision).best;
  if (!again) return optimum;
  for (ReplicaGroup& group : again->groups) {
    for (Stage& stage : group.stages) {
      for (int& gpu : stage.gpus) gpu = order[gpu];
    }
  }
  const Prediction prediction = predict(problem, *again).prediction;
  const bool ties = prediction.step == predict(problem, optimum).prediction.step;
  return prediction.fits() && ties ? *again : optimum;
}

}  // namespace pipeplan
