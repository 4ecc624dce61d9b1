#include "launch/seats.h"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "core/gpu_catalog.h"

namespace pipeplan {

std::vector<int> nodes_used(const Cluster& cluster, const Prediction& prediction) {
  std::set<int> nodes;
  for (const DevicePrediction& device : prediction.devices) {
    nodes.insert(cluster.gpus[device.gpu].node);
  }
  return {nodes.begin(), nodes.end()};
}

std::vector<Member> members_of(const Meeting& meeting, const Cluster& cluster,
                               const Prediction& prediction, bool shares_gpu) {
  const std::vector<DevicePrediction>& devices = prediction.devices;
  const std::vector<int> nodes = nodes_used(cluster, prediction);
  // torchrun and srun number their processes node by node.
  std::vector<int> by_place(devices.size());
  std::iota(by_place.begin(), by_place.end(), 0);
  std::ranges::sort(by_place, {}, [&](int rank) { return devices[rank].gpu; });

  std::vector<Member> members;
  for (int rank = 0; rank < std::ssize(devices); ++rank) {
    const DevicePrediction& device = devices[rank];
    const Gpu& gpu = cluster.gpus[device.gpu];
    if ((gpu.type == cpu_type) != (cluster.gpus[devices[0].gpu].type == cpu_type)) {
      throw InputError("--gpus", "the plan has both CPU ranks and GPUs, which cannot talk",
                       "plan again with only one kind");
    }
    if (shares_gpu && gpu.type == cpu_type) {
      throw InputError("--share-gpu", "the plan's ranks are on the CPU", "leave it out");
    }
    const auto node = std::ranges::find(nodes, gpu.node) - nodes.begin();
    const bool is_by_node = meeting.launchers == std::ssize(nodes);
    if (is_by_node ? node != meeting.launcher : rank != by_place[meeting.launcher]) continue;
    const int local = cluster.local_index(device.gpu);
    const Bytes context = gpu.type == cpu_type ? Bytes{} : device.peak[MemoryKind::context];
    const std::string where = nodes.size() > 1 ? fmt::format(" of node {}", node) : "";
    members.push_back({{rank, gpu.type, shares_gpu ? 0 : local, gpu.memory,
                        std::max(gpu.memory - gpu.reserve - context, Bytes{}), shares_gpu},
                       fmt::format("rank {} (stage {}, {} {}{})", rank, device.stage,
                                   printable(gpu.type), local, where)});
  }
  return members;
}

}  // namespace pipeplan
