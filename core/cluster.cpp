#include "core/cluster.h"

#include <algorithm>
#include <limits>
#include <map>

namespace pipeplan {

Link Cluster::link(int from_gpu, int to_gpu) const {
  const int node = gpus[from_gpu].node;
  return node == gpus[to_gpu].node ? nodes[node].link : network;
}

Link Cluster::ring(std::span<const int> members) const {
  std::map<int, int> members_by_node;
  for (const int gpu : members) ++members_by_node[gpus[gpu].node];
  Link slowest{.bandwidth = {std::numeric_limits<double>::infinity()}};
  const auto pass_through = [&](const Link& link) {
    slowest = {std::min(slowest.bandwidth, link.bandwidth),
               std::max(slowest.latency, link.latency)};
  };
  for (const auto& [node, count] : members_by_node) {
    if (count > 1) pass_through(nodes[node].link);
    // NCCL runs rings side by side, one through each NIC that has a member next to it.
    if (members_by_node.size() > 1) {
      pass_through({network.bandwidth * std::min(count, nodes[node].nics), network.latency});
    }
  }
  return slowest;
}

int Cluster::local_index(int gpu) const {
  const auto first = std::ranges::lower_bound(gpus, gpus[gpu].node, {}, &Gpu::node);
  return gpu - static_cast<int>(first - gpus.begin());
}

std::vector<std::string> Cluster::types() const {
  std::vector<std::string> types;
  for (const Gpu& gpu : gpus) {
    if (std::ranges::find(types, gpu.type) == types.end()) types.push_back(gpu.type);
  }
  return types;
}

Duration all_reduce_time(const Link& ring, int ranks, Bytes size) {
  if (ranks < 2 || size == Bytes{}) return {};
  const double piece_s = size.real() / ranks / ring.bandwidth.bytes_per_second;
  return from_seconds(2.0 * (ranks - 1) * (to_seconds(ring.latency) + piece_s));
}

}  // namespace pipeplan
