#include "cost/habits.h"

#include <set>
#include <utility>

namespace pipeplan {
namespace {

void widen(std::vector<Kernel>& kernels) {
  for (Kernel& kernel : kernels) {
    if (auto* passes = std::get_if<MemoryKernels>(&kernel)) passes->traffic += passes->traffic;
  }
}

}  // namespace

GraphOptions graph_options(const Target& target, bool folds_repeats) {
  return {.inputs_need_gradients = target.inputs_need_gradients,
          .sends_rotary_table = target.sends_rotary_table,
          .folds_repeats = folds_repeats,
          .fuses_projections = target.habits.fuses_projections,
          .drops_adapter_inputs = target.habits.drops_adapter_inputs,
          .widens_adapters = target.habits.widens_adapters,
          .widens_modulation = target.habits.widens_modulation,
          .encodes_captions = target.habits.encodes_captions,
          .runs_makers_code = target.habits.runs_makers_code};
}

std::vector<Footprint> footprints_for(const Graph& graph, const Implementations& implementations,
                                      const Habits& habits) {
  std::vector<Footprint> footprints = graph.footprints(implementations);
  for (OperatorId id = 0; id < footprints.size(); ++id) {
    Footprint& step = footprints[id];
    const Operation& operation = graph.operators[id].operation;
    if (habits.keeps_logits && std::holds_alternative<CrossEntropy>(operation)) {
      step.saved_inputs.push_back(0);
    }
    if (habits.widens_stream) {
      widen(step.forward);
      widen(step.backward);
    }
  }
  return footprints;
}

ActivationMemory as_kept_by(const Target& target, LayerRole role, ActivationMemory memory) {
  if (role == LayerRole::logits) {
    for (Bytes* size : {&memory.forward_working, &memory.backward_working, &memory.split_working,
                        &memory.inference_working, &memory.evaluation_working}) {
      size->count /= target.habits.logit_chunks;
    }
    if (!target.habits.keeps_logits) memory.saved.count /= target.habits.logit_chunks;
    memory.saved = std::max(memory.saved, memory.saved_input);
  }
  if (role != LayerRole::block) return memory;
  memory.saved += (memory.saved - memory.saved_input).scaled(target.activation_scale - 1);
  if (target.habits.widens_stream) {
    memory.saved += memory.saved_input;
    memory.saved_input += memory.saved_input;
    memory.checkpoint += memory.checkpoint;
  }
  return memory;
}

// The peak is at the first sum, which is not in place. By then the logits have given way to their
// gradients, and two chunks of those are used up.
Bytes chunked_head_working(const Habits& habits, Bytes matrix, Bytes logits) {
  if (habits.logit_chunks == 1) return {};
  return std::max(matrix * 3 - logits.scaled(2.0 / habits.logit_chunks), Bytes{});
}

bool is_recomputed(const Habits& habits, const std::string& name) {
  return habits.recomputed.empty() ||
         std::ranges::any_of(habits.recomputed,
                             [&](const std::string& end) { return name.ends_with(end); });
}

Bytes spare_gradients(const std::vector<Parameter>& parameters) {
  std::set<Shape> shapes;
  Bytes size;
  for (const Parameter& parameter : parameters) {
    const bool has_one = parameter.trainable && parameter.role == ParameterRole::matrix;
    if (has_one && shapes.insert(parameter.shape).second) {
      size += {parameter.bytes().count / parameter.shape.front()};  // Experts share it.
    }
  }
  return size;
}

void free_state(const Habits& habits, StageMemory& memory) {
  for (const auto& [kind, share] : habits.on_host) {
    const Bytes moved = memory.resident[kind].scaled(share);
    memory.resident[kind] -= moved;
    memory.host += moved;
  }
  if (habits.gradient_life == GradientLife::step) return;
  const Bytes gradients = std::exchange(memory.resident[MemoryKind::gradients], {});
  if (habits.gradient_life == GradientLife::backward) {
    memory.optimizer_step[MemoryKind::gradients] = gradients;
  }
}

}  // namespace pipeplan
