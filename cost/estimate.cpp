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
  if (gpu == nullptr) gpu = find_gpu("a100-80g");
  if (!gpu->flops.contains(compute)) {
    throw InputError("--weights", "the " + gpu->name + " cannot compute in " + name_of(compute),
                     "use --weights fp16, or leave that card out");
  }
  return {*gpu, compute};
}

// The graph as one set of kernels runs it.
struct Work {
  Work(const Graph& graph, const Implementations& implementations)
      : footprints(graph.footprints(implementations)), layers(trace_layers(graph, footprints)) {}

  std::vector<Footprint> footprints;
  std::vector<LayerWork> layers;
};

// Some workspaces do not grow with the batch, so an evaluation of another size is traced by itself.
void add_evaluation(const std::vector<LayerWork>& evaluated, const Target& target, Work& work) {
  for (std::size_t i = 0; i < evaluated.size(); ++i) {
    const ActivationMemory& memory = evaluated[i].memory;
    // Other targets count what passes a layer by among their copies of a stage's input.
    const Bytes carried =
        i > 0 && target.is_executor ? evaluated[i - 1].memory.output - memory.checkpoint : Bytes{};
    work.layers[i].memory.evaluation_working = memory.inference_working + carried;
  }
}

Implementations on_cpu(Implementations implementations) {
  for (auto& entry : implementations) {
    if (entry.second == Implementation::direct) entry.second = Implementation::direct_on_cpu;
  }
  return implementations;
}

void add_layer(const Graph& graph, std::size_t index, const Work& work, const Job& job,
               const Target& target, const std::map<std::string, KernelTimer>& timers,
               Profile& profile) {
  const Layer& layer = graph.layers[index];
  const LayerParameters parameters = parameters_of(graph, layer, work.footprints);
  StateWork own = state_of(parameters.own, MemoryKind::weights, job, target);
  const StateWork tied = state_of(parameters.borrowed, MemoryKind::tied_weights, job, target);
  for (OperatorId id = layer.first; id < layer.end; ++id) {
    own.cost.table = std::max(own.cost.table, work.footprints[id].table);
  }
  const LayerWork& passes = work.layers[index];
  for (const auto& entry : timers) {
    const auto time = [&](const std::vector<Kernel>& kernels) {
      return entry.second.run(kernels, target.host_time_per_kernel);
    };
    const auto timed = [&](const StateWork& state) {
      StateCost cost = state.cost;
      cost.optimizer = time(state.update);
      return cost;
    };
    LayerCost cost{time(passes.forward), time(passes.backward), timed(own), passes.memory};
    cost.weight_gradient = time(passes.weight_gradient);
    count_swappable(cost, parameters.own);
    GpuProfile& gpu = profile.by_gpu[entry.first];
    gpu.layers.push_back(cost);
    if (!parameters.borrowed.empty()) gpu.tied_copy = timed(tied);
  }
}

}  // namespace

Profile estimate_profile(const JsonView& config, const Job& job, const Target& target,
                         const std::vector<std::string>& gpu_types) {
  const GraphOptions options{target.inputs_need_gradients, target.sends_rotary_table};
  const Graph graph = build_graph(config, job, options);
  Job evaluation = job;
  evaluation.micro_batch = job.eval_micro_batch;
  Profile profile;
  for (const Layer& layer : graph.layers) profile.layers.push_back(layer.info);
  for (const bool is_cpu : {false, true}) {
    std::map<std::string, KernelTimer> timers;
    for (const std::string& type : gpu_types) {
      if ((type == cpu_type) == is_cpu) timers.emplace(type, timer_for(type, job.compute));
    }
    if (timers.empty()) continue;
    const Implementations kernels =
        is_cpu ? on_cpu(target.implementations) : target.implementations;
    Work work(graph, kernels);
    if (job.eval_micro_batch == job.micro_batch) {
      add_evaluation(work.layers, target, work);
    } else {
      add_evaluation(Work(build_graph(config, evaluation, options), kernels).layers, target, work);
    }
    for (std::size_t i = 0; i < graph.layers.size(); ++i) {
      add_layer(graph, i, work, job, target, timers, profile);
    }
  }
  return profile;
}

}  // namespace pipeplan
