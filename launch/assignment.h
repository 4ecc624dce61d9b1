#pragma once

#include "core/plan_file.h"
#include "model/graph.h"
#include "schedule/rank_map.h"

namespace pipeplan {

// A plan, worked out into what each rank does.
struct Assignment {
  // Refuses a plan that the executor cannot run, and proves that its messages cannot deadlock.
  explicit Assignment(const JsonView& plan_file);

  StoredPlan stored;
  Graph graph;
  RankMap map;
  Program program;  // By stage.
};

// What crosses a cut in one direction, in the order in which it is packed.
std::vector<TensorType> message_types(const Graph& graph, int layer_after_cut, Pass pass);

}  // namespace pipeplan
