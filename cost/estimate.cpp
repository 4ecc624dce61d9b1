#include <bit>

#include "cost/habits.h"
#include "cost/kernel_time.h"
#include "cost/liveness.h"
#include "cost/profile.h"
#include "cost/state.h"
#include "model/family.h"
#include "model/layer_graph.h"
#include "sharding/shard.h"

namespace pipeplan {
namespace {

struct LayerParameters {
  std::vector<Parameter> own;
  std::vector<Parameter> borrowed;
  double expert_share = 0;
};

LayerParameters parameters_of(const Graph& graph, const Layer& layer,
                              const std::vector<Footprint>& footprints) {
  LayerParameters parameters;
  Bytes all;
  Bytes of_experts;
  for (OperatorId id = layer.first; id < layer.end; ++id) {
    const auto* product = std::get_if<Linear>(&graph.operators[id].operation);
    const bool is_expert = product != nullptr && product->experts * product->expert_ways > 1;
    bool is_borrowed = graph.operators[id].borrows_matrix;
    for (const Parameter& parameter : footprints[id].parameters) {
      (is_borrowed ? parameters.borrowed : parameters.own).push_back(parameter);
      is_borrowed = false;
      all += parameter.bytes();
      if (is_expert) of_experts += parameter.bytes();
    }
  }
  if (all > Bytes{}) parameters.expert_share = of_experts.real() / all.real();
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

bool is_attention(const Graph& graph, OperatorId id) {
  return std::holds_alternative<Attention>(graph.operators[id].operation);
}

// Each attention saves only its inputs, and runs again before its backward.
std::vector<Footprint> with_selective_recomputation(const Graph& graph,
                                                    std::vector<Footprint> footprints) {
  for (OperatorId id = 0; id < footprints.size(); ++id) {
    if (!is_attention(graph, id)) continue;
    Footprint& step = footprints[id];
    const Bytes remade = step.saved_private + step.outputs[0].bytes();
    step.backward_workspace = remade + std::max(step.forward_workspace, step.backward_workspace);
    step.forward_workspace += step.saved_private;
    step.saved_private = {};
    step.saves_output = false;
  }
  return footprints;
}

// The graph as one set of kernels runs it.
struct Work {
  Work(const Graph& graph, const Implementations& implementations, const Habits& habits)
      : footprints(footprints_for(graph, implementations, habits)),
        layers(trace_layers(graph, footprints, habits.retains_graph)),
        selective(trace_layers(graph, with_selective_recomputation(graph, footprints),
                               habits.retains_graph)) {}

  std::vector<Footprint> footprints;
  std::vector<LayerWork> layers;
  std::vector<LayerWork> selective;
};

// Some workspaces do not grow with the batch, so an evaluation of another size is traced by itself.
void add_evaluation(const std::vector<LayerWork>& evaluated, const Target& target, Work& work) {
  for (std::size_t i = 0; i < evaluated.size(); ++i) {
    const ActivationMemory& memory = evaluated[i].memory;
    // Other targets count what passes a layer by among their copies of a stage's input.
    const Bytes carried =
        i > 0 && target.is_executor ? evaluated[i - 1].memory.output - memory.checkpoint : Bytes{};
    const Bytes working = memory.inference_working + carried;
    work.layers[i].memory.evaluation_working = working;
    work.selective[i].memory.evaluation_working = working;
  }
}

Implementations on_cpu(Implementations implementations) {
  for (auto& entry : implementations) {
    if (entry.second == Implementation::direct) entry.second = Implementation::direct_on_cpu;
  }
  return implementations;
}

// Times one layer of a graph on any GPU.
class LayerEstimate {
 public:
  LayerEstimate(const Graph& graph, std::size_t index, const Work& work, const Job& job,
                const Target& target, const Sharding& sharding)
      : graph_(graph),
        index_(index),
        work_(work),
        target_(target),
        regathers_(sharding.sequence),
        parameters_(parameters_of(graph, graph.layers[index], work.footprints)),
        own_(state_of(parameters_.own, MemoryKind::weights, job, target)),
        tied_(state_of(parameters_.borrowed, MemoryKind::tied_weights, job, target)) {
    own_.cost.expert_share = parameters_.expert_share;
    for (OperatorId id = graph.layers[index].first; id < graph.layers[index].end; ++id) {
      own_.cost.table = std::max(own_.cost.table, work.footprints[id].table);
    }
    if (target.habits.keeps_spare_gradients && role() == LayerRole::block) {
      own_.cost.table += spare_gradients(parameters_.own);
    }
    if (target.habits.keeps_last_logits && role() == LayerRole::logits) own_.cost.table += logits();
  }

  void add_to(GpuProfile& gpu, const KernelTimer& timer) const {
    const auto timed = [&](const StateWork& state) {
      StateCost cost = state.cost;
      cost.optimizer = timer.run(state.update, host_time(Pass::forward));
      return cost;
    };
    const LayerWork& passes = work_.layers[index_];
    LayerCost cost{.state = timed(own_),
                   .memory = kept(passes.memory),
                   .weight_gradient = timer.run(passes.weight_gradient, host_time(Pass::backward)),
                   .forward_traffic = passes.forward_traffic,
                   .backward_traffic = passes.backward_traffic,
                   .selective_memory = kept(work_.selective[index_].memory)};
    cost.forward = time_pass(timer, passes.forward, Pass::forward, cost.forward_traffic);
    cost.backward = time_pass(timer, passes.backward, Pass::backward, cost.backward_traffic);
    if (index_ == 0) cost.state.optimizer += target_.host.per_step;
    for (OperatorId id = graph_.layers[index_].first; id < graph_.layers[index_].end; ++id) {
      if (is_recomputed(target_.habits, graph_.operators[id].name)) continue;
      cost.not_recomputed += timer.on_gpu(work_.footprints[id].forward);
    }
    count_swappable(cost, parameters_.own);
    time_attention(cost, timer);
    gpu.layers.push_back(cost);
    // The first layer borrows only from itself.
    if (index_ > 0 && !parameters_.borrowed.empty()) gpu.tied_copy = timed(tied_);
  }

 private:
  LayerRole role() const { return graph_.layers[index_].info.role; }

  // Of a layer that ends with the loss.
  Bytes logits() const {
    const Operator& loss = graph_.operators[graph_.layers[index_].end - 1];
    return graph_.tensors[loss.inputs[0]].type.bytes();
  }

  ActivationMemory kept(const ActivationMemory& traced) const {
    ActivationMemory memory = as_kept_by(target_, role(), traced);
    if (role() != LayerRole::logits || !target_.habits.chunks_head) return memory;
    const Bytes matrix = own_.cost.trained_weights + tied_.cost.trained_weights;
    memory.backward_working =
        std::max(memory.backward_working, chunked_head_working(target_.habits, matrix, logits()));
    return memory;
  }

  Duration host_time(Pass pass) const {
    return scaled(target_.host_time_per_kernel,
                  pass == Pass::forward ? 1 : target_.host.backward_share);
  }

  // Without its traffic, for which it fills in what the target and the host decide.
  Duration time_pass(const KernelTimer& timer, const std::vector<Kernel>& kernels, Pass pass,
                     PassTraffic& traffic) const {
    const Duration on_gpu = timer.on_gpu(kernels);
    const Duration on_host =
        host_time(pass) * launches_of(kernels) + target_.host.per_collective * traffic.collectives;
    traffic.host_lead = on_gpu - on_host;
    traffic.tensor_exposure = target_.tensor_exposure;
    if (pass == Pass::backward && regathers_) {
      traffic.tensor_exposure += target_.regather_exposure / 2;  // One to each pair of collectives.
    }
    traffic.overlap_loss = target_.overlap_loss;
    return std::max(on_gpu, on_host);
  }

  void time_attention(LayerCost& cost, const KernelTimer& timer) const {
    for (OperatorId id = graph_.layers[index_].first; id < graph_.layers[index_].end; ++id) {
      const auto* attention = std::get_if<Attention>(&graph_.operators[id].operation);
      if (attention == nullptr) continue;
      const Footprint& step = work_.footprints[id];
      const Duration forward = timer.run(step.forward, host_time(Pass::forward));
      // All steps of a ring but one have a message beside them.
      const int ring = attention->ring;
      cost.forward_traffic.beside_context += forward / ring * (ring - 1);
      if (!step.outputs[0].needs_gradient) continue;
      cost.selective_time += forward;
      cost.backward_traffic.beside_context +=
          timer.run(step.backward, host_time(Pass::backward)) / ring * (ring - 1);
    }
  }

  const Graph& graph_;
  std::size_t index_;
  const Work& work_;
  const Target& target_;
  bool regathers_;
  LayerParameters parameters_;
  StateWork own_;
  StateWork tied_;
};

// From the graph's layers to the model's.
void unfold(const Graph& graph, Profile& profile) {
  for (const StandIn& stand_in : graph.stand_ins) {
    profile.layers.emplace_back(graph.layers[stand_in.layer].info).name = stand_in.name;
  }
  for (auto& [type, gpu] : profile.by_gpu) {
    std::vector<LayerCost> all;
    all.reserve(graph.stand_ins.size());
    for (const StandIn& stand_in : graph.stand_ins) all.push_back(gpu.layers[stand_in.layer]);
    gpu.layers = std::move(all);
  }
}

}  // namespace

LayerGraph estimate_graph(const JsonView& config, const Job& job, const Target& target,
                          const Sharding& sharding) {
  return layer_graph_of(shard(build_graph(config, job, graph_options(target, false)), sharding));
}

Profile estimate_profile(const JsonView& config, const Job& job, const Target& target,
                         const std::vector<std::string>& gpu_types, const Sharding& sharding) {
  const GraphOptions options = graph_options(target, true);
  const Graph whole = build_graph(config, job, options);
  const Graph graph = shard(whole, sharding);
  Job evaluated = job;
  evaluated.micro_batch = job.eval_micro_batch;
  const bool evaluates_apart = evaluated.micro_batch != job.micro_batch;
  const Graph evaluation =
      evaluates_apart ? shard(build_graph(config, evaluated, options), sharding) : Graph{};

  Profile profile{.divisibility = divisibility_of(whole)};
  for (const bool is_cpu : {false, true}) {
    std::map<std::string, KernelTimer> timers;
    for (const std::string& type : gpu_types) {
      if ((type == cpu_type) == is_cpu) timers.emplace(type, timer_for(type, job.compute, target));
    }
    if (timers.empty()) continue;
    const Implementations kernels =
        is_cpu ? on_cpu(target.implementations) : target.implementations;
    Work work(graph, kernels, target.habits);
    if (evaluates_apart) {
      add_evaluation(trace_layers(evaluation, evaluation.footprints(kernels)), target, work);
    } else {
      add_evaluation(work.layers, target, work);
    }
    for (std::size_t i = 0; i < graph.layers.size(); ++i) {
      const LayerEstimate layer(graph, i, work, job, target, sharding);
      for (const auto& [type, timer] : timers) layer.add_to(profile.by_gpu[type], timer);
    }
  }
  unfold(graph, profile);
  if (layer_graph_of(whole).branches()) {
    profile.graph = estimate_graph(config, job, target, sharding);
  }
  return profile;
}

}  // namespace pipeplan
