#include <bit>

#include "cost/kernel_time.h"
#include "cost/liveness.h"
#include "cost/profile.h"
#include "cost/state.h"
#include "model/family.h"

namespace pipeplan {
namespace {

struct LayerParameters {
  std::vector<Parameter> own;
  std::vector<Parameter> borrowed;
};

LayerParameters parameters_of(const Graph& graph, const Layer& layer,
                              const std::vector<Footprint>& footprints) {
  LayerParameters parameters;
  for (OperatorId id = layer.first; id < layer.end; ++id) {
    bool is_borrowed = graph.operators[id].borrows_matrix;
    for (const Parameter& parameter : footprints[id].parameters) {
      (is_borrowed ? parameters.borrowed : parameters.own).push_back(parameter);
      is_borrowed = false;
    }
  }
  return parameters;
}

void count_swappable(LayerCost& cost, const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) {
    if (parameter.trainable) continue;
    cost.swappable += parameter.bytes();
    // PyTorch's pinned allocator rounds each tensor up to a power of two.
    const auto size = static_cast<std::uint64_t>(parameter.bytes().count);
    cost.pinned += {static_cast<std::int64_t>(std::bit_ceil(size))};
  }
}

KernelTimer timer_for(const std::string& type, DType compute) {
  const GpuSpec* gpu = find_gpu(type);
  if (gpu == nullptr) {
    throw InputError("--gpus", "unknown GPU " + quote(type), suggest_gpu(type));
  }
  if (!gpu->flops.contains(compute)) {
    throw InputError("--weights", "the " + gpu->name + " cannot compute in " + name_of(compute),
                     "use --weights fp16, or leave that card out");
  }
  return {*gpu, compute};
}

}  // namespace

Profile estimate_profile(const JsonView& config, const Job& job, const Target& target,
                         const std::vector<std::string>& gpu_types) {
  const Graph graph = build_graph(config, job, target.inputs_need_gradients);
  std::vector<Footprint> footprints;
  for (OperatorId id = 0; id < boost::num_vertices(graph.operators); ++id) {
    footprints.push_back(graph.footprint(id, target.implementations));
  }
  const std::vector<LayerWork> work = trace_layers(graph, footprints);

  std::map<std::string, KernelTimer> timers;
  for (const std::string& type : gpu_types) timers.emplace(type, timer_for(type, job.compute));

  Profile profile;
  for (std::size_t i = 0; i < graph.layers.size(); ++i) {
    profile.layers.push_back(graph.layers[i].info);
    const LayerParameters parameters = parameters_of(graph, graph.layers[i], footprints);
    const StateWork own = state_of(parameters.own, MemoryKind::weights, job, target);
    const StateWork tied = state_of(parameters.borrowed, MemoryKind::tied_weights, job, target);
    for (const auto& entry : timers) {
      const auto time = [&](const std::vector<Kernel>& kernels) {
        return entry.second.run(kernels, target.host_time_per_kernel);
      };
      const auto timed = [&](const StateWork& state) {
        StateCost cost = state.cost;
        cost.optimizer = time(state.update);
        return cost;
      };
      LayerCost cost{time(work[i].forward), time(work[i].backward), timed(own), work[i].memory};
      count_swappable(cost, parameters.own);
      GpuProfile& gpu = profile.by_gpu[entry.first];
      gpu.layers.push_back(cost);
      if (!parameters.borrowed.empty()) gpu.tied_copy = timed(tied);
    }
  }
  return profile;
}

}  // namespace pipeplan
