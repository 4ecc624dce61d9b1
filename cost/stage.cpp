#include "cost/stage.h"

#include "core/gpu_catalog.h"
#include "cost/block_swap.h"
#include "cost/habits.h"
#include "model/direct.h"

namespace pipeplan {
namespace {

// Assumed: the cores that serve one GPU update a billion parameters a second with AdamW.
constexpr Bandwidth host_update_rate = gigabytes_per_second(12);

void add(StateCost& sum, const StateCost& state) {
  sum.resident += state.resident;
  sum.gradients += state.gradients;
  sum.trained_weights += state.trained_weights;
  sum.optimizer += state.optimizer;
  sum.optimizer_scratch += state.optimizer_scratch;
  sum.tensor_scratch = std::max(sum.tensor_scratch, state.tensor_scratch);
  sum.load_scratch = std::max(sum.load_scratch, state.load_scratch);
  sum.table = std::max(sum.table, state.table);
}

bool scatters(const Sharding& sharding, const Target& target) {
  return sharding.tensor > 1 && !sharding.sequence && target.scatters_boundaries;
}

}  // namespace

Bytes share_to_send(Bytes size, const Sharding& sharding, const Target& target) {
  const int ways = scatters(sharding, target) ? sharding.tensor : 1;
  return {(size.count + ways - 1) / ways};
}

StageBuilder::StageBuilder(const Question& question, const Profile& profile, StageSetting setting,
                           int first_layer, const StageEnds* ends)
    : question_(question),
      profile_(profile),
      gpu_(profile.by_gpu.at(setting.gpu_type)),
      setting_(std::move(setting)),
      ends_(ends),
      first_(first_layer),
      end_(first_layer),
      activations_(question.target.counts_working_memory, setting_.splits_backward),
      data_parallel_(setting_, question.target) {
  if (profile.origin != Origin::table) {
    timing_.forward = timing_.backward = question.target.host.per_pass;
  }
  if (first_ > 0) timing_.forward += gather_time(received());
}

// True unless --operators stands in for the executor's own kernels.
bool StageBuilder::runs_direct() const {
  return question_.target.is_executor && !question_.operators;
}

Bytes StageBuilder::received() const {
  if (ends_ != nullptr) return ends_->received();
  return first_ > 0 ? gpu_.layers[first_ - 1].memory.output : Bytes{};
}

Duration StageBuilder::gather_time(Bytes boundary) const {
  if (!scatters(setting_.sharding, question_.target)) return {};
  return all_gather_time(setting_.links.tensor, setting_.sharding.tensor, boundary);
}

// With no input gradient to send, autograd's first stage puts off its whole backward.
bool StageBuilder::puts_off_all() const {
  return question_.target.habits.retains_graph && first_ == 0 && profile_.origin != Origin::table;
}

// A block that is recomputed whole drops nothing more selectively.
ActivationMemory StageBuilder::memory_of(int layer) const {
  const LayerCost& cost = gpu_.layers[layer];
  const Recompute recompute = setting_.choice.recompute;
  const bool is_selective = recompute.is_selective && !recompute.covers(blocks_) &&
                            profile_.layers[layer].role == LayerRole::block;
  ActivationMemory memory = is_selective ? cost.selective_memory : cost.memory;
  if (puts_off_all()) {
    const bool is_recomputed =
        profile_.layers[layer].role == LayerRole::block && recompute.covers(blocks_);
    memory.kept = is_recomputed ? memory.checkpoint : memory.saved;
    memory.kept_shared = {};
    memory.split_working = memory.backward_working;
  }
  if (ends_ == nullptr) return memory;
  return without(memory, ends_->absent[layer - first_], profile_.origin, question_.target);
}

LayerTimes StageBuilder::passes_of(const LayerCost& layer, StageActivations::Use use) const {
  LayerTimes passes = layer_times(layer, setting_);
  if (use.is_recomputed) {
    passes.backward += passes.forward - layer.not_recomputed;
  } else if (use.role == LayerRole::block && setting_.choice.recompute.is_selective) {
    passes.backward += selective_time(layer, setting_);
  }
  return passes;
}

void StageBuilder::add_layer() {
  const int index = end_++;
  const LayerCost& layer = gpu_.layers[index];
  const ActivationMemory memory = memory_of(index);
  const LayerRole role = profile_.layers[index].role;
  const bool is_block = role == LayerRole::block;
  const bool is_tied = gpu_.tied_copy && !setting_.holds_both_ends;
  const GradientLife life = question_.target.habits.gradient_life;
  const StageActivations::Use use{
      .role = role,
      .is_recomputed = is_block && setting_.choice.recompute.covers(blocks_),
      .is_offloaded = is_block && setting_.choice.offloads(Offload::activations),
      .input_is_counted = runs_direct() && first_ > 0 && index == first_,
      .gradients = life == GradientLife::step
                       ? Bytes{}
                       : data_parallel_.share_of(layer.state).resident[MemoryKind::gradients],
      .keeps_gradients = life != GradientLife::layer};
  if (is_block) ++blocks_;

  LayerTimes passes = passes_of(layer, use);
  if (use.is_offloaded) {  // The copies run beside the compute, a block at a time.
    const Duration copy =
        (use.is_recomputed ? memory.checkpoint : memory.saved) / setting_.host_link;
    passes = {std::max(passes.forward, copy), std::max(passes.backward, copy)};
  }
  timing_.forward += passes.forward;
  timing_.backward += passes.backward;
  timing_.weight_gradient += layer.weight_gradient;

  // First, since the head's own backward does not yet hold the gradient that it makes.
  const StateCost state = is_tied ? tie_ends(layer.state, *gpu_.tied_copy) : layer.state;
  activations_.add_layer(memory, use);
  if (index == first_ && !use.is_offloaded) {
    saved_input_ = use.is_recomputed ? memory.checkpoint : memory.saved_input;
  }

  add(state_, data_parallel_.share_of(state));
  data_parallel_.add_layer(setting_.links.data, state, {layer.forward, layer.backward}, passes);
  gather_gradient(memory.output_gradient);
}

// The state of the layer just added, with the copy if it is the head and needs one.
StateCost StageBuilder::tie_ends(StateCost state, const StateCost& copy) {
  const bool has_first = first_ == 0;
  const bool has_last = end_ == profile_.layer_count();
  timing_.tied_gradients = has_first != has_last ? copy.gradients : Bytes{};
  if (has_last && !has_first) add(state, copy);
  if (has_last && has_first && question_.target.counts_working_memory && !runs_direct()) {
    activations_.hold_tied_gradient(copy.trained_weights);
  }
  return state;
}

// The wait for the gradient from the next stage to be gathered. Should a light last layer take less
// than the gather that it spares, the stage is not counted as any faster for it.
void StageBuilder::gather_gradient(Bytes gradient) {
  const Duration gather = end_ < profile_.layer_count() ? gather_time(gradient) : Duration{};
  const Duration backward = timing_.backward + data_parallel_.waits().backward + gather;
  input_gradient_ = std::max(input_gradient_, backward - timing_.weight_gradient);
}

void StageBuilder::add_update(StageCost& cost) const {
  const Target& target = question_.target;
  if (!target.steps_optimizer) return;
  cost.timing.optimizer = state_.optimizer;
  if (runs_direct()) {  // It widens a chunk of 16-bit gradients at a time.
    cost.memory.optimizer_step[MemoryKind::working] =
        std::min(state_.resident[MemoryKind::master_weights],
                 storage_bytes(DType::fp32, direct::update_chunk));
    return;
  }
  const Bytes bucket =
      data_parallel_.ranks() > 1 ? std::min(target.reduce_bucket, state_.gradients) : Bytes{};
  const Bytes scratch = std::max(state_.optimizer_scratch, state_.tensor_scratch);
  cost.memory.optimizer_step[MemoryKind::working] =
      setting_.choice.offloads(Offload::optimizer) ? bucket : std::max(scratch, bucket);
}

// Gradients go down, the host updates its own copy of the weights, and those come up.
void StageBuilder::offload_optimizer(StageCost& cost) const {
  MemoryUse& resident = cost.memory.resident;
  const Bytes updated = std::max(resident[MemoryKind::master_weights], state_.trained_weights) +
                        resident[MemoryKind::optimizer];
  resident[MemoryKind::master_weights] = {};
  resident[MemoryKind::optimizer] = {};
  cost.memory.host += updated + state_.gradients;
  const Duration on_host =
      (state_.gradients + state_.trained_weights) / setting_.host_link + updated / host_update_rate;
  cost.timing.optimizer = std::max(cost.timing.optimizer, on_host);
}

void StageBuilder::add_edge(const EdgeLoad& edge, StageCost& cost) const {
  const Target& target = question_.target;
  StageMemory& memory = cost.memory;
  const bool is_input = edge.reach < 0;
  const Bytes activations = share_to_send(edge.size, setting_.sharding, target);
  const Bytes gradients = share_to_send(edge.gradient, setting_.sharding, target);
  const Bytes incoming = is_input ? activations : gradients;
  Bytes& resident = memory.resident[MemoryKind::buffers];
  resident += (is_input ? gradients : activations) * target.send_buffers;
  (target.buffers_each_microbatch ? memory.microbatch_buffers : resident) +=
      incoming * target.receive_buffers;

  SkipMemory end{.buffer = target.receive_buffers > 0 ? incoming : Bytes{}};
  if (target.is_executor) {
    end.cut = {is_input ? edge.size : edge.gradient, activations + gradients,
               is_input ? edge.carried : Bytes{}};
  }
  if (edge.reach == -1) {
    memory.before = end.cut;
    memory.activation_buffer = end.buffer;
  } else if (edge.reach == 1) {
    memory.after = end.cut;
    memory.gradient_buffer = end.buffer;
    cost.timing.output = activations;
    cost.timing.output_gradient = gradients;
  } else {
    memory.skips.push_back(end);
  }
}

void StageBuilder::add_boundaries(StageCost& cost) const {
  const Target& target = question_.target;
  StageMemory& memory = cost.memory;
  // For each micro-batch in flight, beyond what the layers save.
  Bytes held =
      first_ > 0 ? std::max(received() * target.input_copies - saved_input_, Bytes{}) : Bytes{};
  const auto connect = [&](const EdgeLoad& edge) {
    add_edge(edge, cost);
    // Autograd starts its backward from the output, so that stays after it has been sent.
    if (edge.reach > 0 && target.counts_working_memory && target.send_buffers == 0) {
      held += edge.size - edge.carried;
    }
  };
  const auto across_cut = [&](int reach, int layer_before) {
    const ActivationMemory& layer = gpu_.layers[layer_before].memory;
    connect({reach, layer.output, layer.output_gradient, layer.carried});
  };
  if (ends_ != nullptr) {
    std::ranges::for_each(ends_->edges, connect);
  } else {
    if (first_ > 0) across_cut(-1, first_ - 1);
    if (end_ < profile_.layer_count()) across_cut(1, end_ - 1);
  }
  memory.resident[MemoryKind::buffers] += state_.table;
  for (MemoryUse* use :
       {&memory.saved, &memory.forward, &memory.backward, &memory.input_gradient}) {
    (*use)[MemoryKind::buffers] += held;
  }
  if (!target.is_executor) memory.evaluation[MemoryKind::buffers] += held;
}

void StageBuilder::swap_blocks(StageCost& cost) const {
  Bytes largest_pinned;
  Bytes largest;
  int earlier_blocks = 0;
  for (SwapRun run : swap_runs(profile_, setting_.choice.swapped_blocks)) {
    run.end = std::min(run.end, end_);
    if (run.first < first_ || run.swapped >= run.end - run.first) continue;
    std::vector<SwappedBlock> forward;
    std::vector<SwappedBlock> backward;
    for (int i = run.first; i < run.end; ++i) {
      const LayerCost& layer = gpu_.layers[i];
      const Duration exchange = layer.swappable * 2 / setting_.host_link;
      const LayerTimes passes =
          passes_of(layer, {.is_recomputed = setting_.choice.recompute.covers(earlier_blocks++)});
      forward.push_back({passes.forward, exchange});
      backward.push_back({passes.backward, exchange});
      if (i < run.end - run.swapped) continue;
      cost.memory.resident[MemoryKind::weights] -=
          data_parallel_.share_of({.resident = {MemoryKind::weights, layer.swappable}})
              .resident.total();
      cost.memory.host += layer.pinned;
      largest_pinned = std::max(largest_pinned, layer.pinned);
      largest = std::max(largest, layer.swappable);
    }
    std::ranges::reverse(backward);
    const auto delay = [&](const std::vector<SwappedBlock>& blocks) {
      return pass_with_swapping(blocks, run.swapped) - pass_with_swapping(blocks, 0);
    };
    cost.timing.forward += delay(forward);
    cost.timing.backward += delay(backward);
  }
  // An exchange has both blocks on the host for a moment. At loading, each passes through the GPU.
  cost.memory.host += largest_pinned;
  cost.memory.loading[MemoryKind::working] += largest;
}

void StageBuilder::add_overheads(StageCost& cost) const {
  const Target& target = question_.target;
  StageMemory& memory = cost.memory;
  if (setting_.gpu_type != cpu_type) {
    const bool communicates = setting_.replicas > 1 || setting_.sharding.width() > 1 ||
                              end_ - first_ < profile_.layer_count();
    memory.slack = target.transient_slack;
    memory.resident[MemoryKind::buffers] += target.workspace;
    memory.resident[MemoryKind::slack] = memory.resident.total().scaled(target.resident_slack);
    memory.resident[MemoryKind::context] =
        target.context + (communicates ? target.communicator : Bytes{});
  } else if (runs_direct() && question_.job.compute != DType::fp32) {
    memory.resident[MemoryKind::context] =
        storage_bytes(DType::fp32, 3 * direct::cpu_tile * direct::cpu_tile);
  }
  if (memory.host + memory.host_saved > Bytes{}) memory.host += target.host_process;
  using enum MemoryKind;
  for (const MemoryKind kind : {weights, tied_weights, adapters, static_bytes, context, slack}) {
    memory.loading[kind] = memory.resident[kind];
  }
}

StageCost StageBuilder::cost() const {
  StageCost cost{timing_, activations_.memory()};
  cost.timing.forward += data_parallel_.waits().forward;
  cost.timing.backward = input_gradient_ + timing_.weight_gradient;
  StageMemory& memory = cost.memory;
  memory.resident = state_.resident;
  memory.weight_gradient = memory.kept;
  if (puts_off_all()) memory.weight_gradient.raise_to(memory.backward);
  memory.loading[MemoryKind::working] = state_.load_scratch;
  add_update(cost);
  data_parallel_.charge(cost);
  free_state(question_.target.habits, memory);
  if (setting_.choice.offloads(Offload::optimizer)) offload_optimizer(cost);
  add_boundaries(cost);
  if (setting_.choice.swapped_blocks > 0) swap_blocks(cost);
  add_overheads(cost);
  return cost;
}

StageCost stage_cost(const Question& question, const Profile& profile, const StageSetting& setting,
                     int first_layer, int end_layer, const StageEnds* ends) {
  StageBuilder builder(question, profile, setting, first_layer, ends);
  for (int layer = first_layer; layer < end_layer; ++layer) builder.add_layer();
  return builder.cost();
}

}  // namespace pipeplan
