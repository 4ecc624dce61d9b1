#include "planner/orders.h"

#include <numeric>
#include <tuple>
#include <utility>

namespace pipeplan {
namespace {

Duration whole_model_time(const Problem& problem, int kind) {
  Duration time{};
  for (const LayerCost& layer : problem.profile.by_gpu.at(problem.kinds[kind].type).layers) {
    time += layer.forward + layer.backward;
  }
  return time;
}

// Each order of the kinds if they are few; otherwise by speed and by room.
std::vector<std::vector<int>> kind_rankings(const Problem& problem) {
  std::vector<int> kinds(problem.kinds.size());
  std::iota(kinds.begin(), kinds.end(), 0);
  std::vector<std::vector<int>> rankings;
  if (kinds.size() <= 3) {
    do {
      rankings.push_back(kinds);
    } while (std::ranges::next_permutation(kinds).found);
    return rankings;
  }
  std::ranges::stable_sort(kinds, {}, [&](int kind) { return whole_model_time(problem, kind); });
  rankings.push_back(kinds);
  std::ranges::stable_sort(kinds, std::greater{},
                           [&](int kind) { return problem.kinds[kind].limit; });
  rankings.push_back(kinds);
  return rankings;
}

}  // namespace

// Fills each replica from its last stage to its first, and keeps only fillings that are the least,
// in dictionary order, of those that a symmetry turns into each other.
class Orders::Walk {
 public:
  Walk(const Orders& orders, int stages, int replicas, Budget& budget,
       const std::function<void(const std::vector<int>&)>& visit)
      : orders_(orders),
        stages_(stages),
        replicas_(replicas),
        budget_(budget),
        visit_(visit),
        used_(orders.pools_.size()),
        used_on_node_(orders.twin_before_.size()) {}

  bool fill(bool matches_previous_replica) {
    const int slot = static_cast<int>(chosen_.size());
    if (slot == stages_ * replicas_) {
      visit_(order());
      return true;
    }
    const bool is_bound = slot >= stages_ && (matches_previous_replica || slot % stages_ == 0);
    const int least = is_bound ? chosen_[slot - stages_] : 0;
    budget_.spend(std::ssize(used_));
    for (int pool = least; pool < std::ssize(used_); ++pool) {
      if (!is_open(pool)) continue;
      if (budget_.is_spent()) return false;
      take(pool, 1);
      chosen_.push_back(pool);
      const bool is_complete = fill(is_bound && pool == least);
      chosen_.pop_back();
      take(pool, -1);
      if (!is_complete) return false;
    }
    return true;
  }

 private:
  bool is_open(int index) const {
    const Pool& pool = orders_.pools_[index];
    const int twin = orders_.twin_before_[pool.node];
    return used_[index] < std::ssize(pool.gpus) && (twin < 0 || used_on_node_[twin] > 0);
  }

  void take(int pool, int count) {
    used_[pool] += count;
    used_on_node_[orders_.pools_[pool].node] += count;
  }

  std::vector<int> order() const {
    std::vector<int> handed_out(used_.size());
    std::vector<int> gpus;
    for (int stage = 0; stage < stages_; ++stage) {
      for (int replica = 0; replica < replicas_; ++replica) {
        const int pool = chosen_[replica * stages_ + stages_ - 1 - stage];
        gpus.push_back(orders_.pools_[pool].gpus[handed_out[pool]++]);
      }
    }
    return gpus;
  }

  const Orders& orders_;
  int stages_;
  int replicas_;
  Budget& budget_;
  const std::function<void(const std::vector<int>&)>& visit_;
  std::vector<int> chosen_;
  std::vector<int> used_;
  std::vector<int> used_on_node_;
};

Orders::Orders(const Problem& problem, const Pins& pins) : pinned_(pins.gpu_order) {
  if (pinned_) return;
  find_pools(problem);
  sort_by_kind(problem);
}

void Orders::find_pools(const Problem& problem) {
  const Cluster& cluster = problem.cluster();
  std::vector<std::map<int, std::vector<int>>> by_node_and_kind(cluster.nodes.size());
  for (int gpu = 0; gpu < problem.gpu_count(); ++gpu) {
    by_node_and_kind[cluster.gpus[gpu].node][problem.kind_of[gpu]].push_back(gpu);
  }
  using Makeup = std::vector<std::pair<int, std::size_t>>;
  std::map<std::tuple<Makeup, Link, Bytes, int>, int> latest_like;
  for (int index = 0; index < std::ssize(cluster.nodes); ++index) {
    Makeup makeup;
    for (const auto& [kind, gpus] : by_node_and_kind[index]) {
      pools_.push_back({index, gpus});
      makeup.emplace_back(kind, gpus.size());
    }
    const Node& node = cluster.nodes[index];
    int& latest =
        latest_like.try_emplace({makeup, node.link, node.host_memory, node.nics}, -1).first->second;
    twin_before_.push_back(std::exchange(latest, index));
  }
}

void Orders::sort_by_kind(const Problem& problem) {
  std::vector<int> listed(problem.gpu_count());
  std::iota(listed.begin(), listed.end(), 0);
  queues_.push_back(listed);
  for (const std::vector<int>& ranking : kind_rankings(problem)) {
    std::vector<int> place(ranking.size());
    for (int i = 0; i < std::ssize(ranking); ++i) place[ranking[i]] = i;
    std::vector<int> queue = listed;
    std::ranges::stable_sort(queue, {}, [&](int gpu) { return place[problem.kind_of[gpu]]; });
    if (queue != listed) queues_.push_back(std::move(queue));
  }
}

std::vector<std::vector<int>> Orders::likely(int stages, int replicas) const {
  if (pinned_) return {*pinned_};
  const int count = stages * replicas;
  std::vector<std::vector<int>> orders;
  const auto offer = [&](const std::vector<int>& order) {
    if (std::ranges::find(orders, order) == orders.end()) orders.push_back(order);
  };
  for (const std::vector<int>& queue : queues_) {
    std::vector<int> order(queue.begin(), queue.begin() + count);
    offer(order);
    if (pools_.size() == 1) break;
    // Neighbours in the queue as the stages of one replica, rather than replicas of one stage.
    std::vector<int> transposed(count);
    for (int i = 0; i < count; ++i) transposed[i % stages * replicas + i / stages] = order[i];
    offer(transposed);
    if (queues_.size() == 1 || stages == 1) continue;
    std::ranges::reverse(order);
    offer(order);
  }
  return orders;
}

bool Orders::for_each(int stages, int replicas, Budget& budget,
                      const std::function<void(const std::vector<int>&)>& visit) const {
  if (pinned_ || pools_.size() == 1) {
    visit(likely(stages, replicas).front());
    return true;
  }
  // Beyond this there are far more orders than any budget allows.
  constexpr int most_ranks = 16;
  if (stages * replicas > most_ranks) return false;
  return Walk(*this, stages, replicas, budget, visit).fill(false);
}

}  // namespace pipeplan
