#pragma once

#include "core/stage_cost.h"
#include "model/graph.h"
#include "model/graph_builder.h"

// What a target's habits change in the costs that its graph gives.
namespace pipeplan {

GraphOptions graph_options(const Target& target, bool folds_repeats);

std::vector<Footprint> footprints_for(const Graph& graph, const Implementations& implementations,
                                      const Habits& habits);

ActivationMemory as_kept_by(const Target& target, LayerRole role, ActivationMemory memory);

// What a head in chunks holds above its saved `logits` while it sums the gradient of its `matrix`.
Bytes chunked_head_working(const Habits& habits, Bytes matrix, Bytes logits);

// `name` is an operator's of a block.
bool is_recomputed(const Habits& habits, const std::string& name);

// One gradient for each shape of matrix that is trained.
Bytes spare_gradients(const std::vector<Parameter>& parameters);

// Takes out of what is resident the gradients that come and go, and what stays on the host.
void free_state(const Habits& habits, StageMemory& memory);

}  // namespace pipeplan
