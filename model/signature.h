#pragma once

#include <string>
#include <vector>

#include "model/graph.h"

namespace pipeplan {

// For each layer, a text that is the same for two layers if they cost the executor the same.
std::vector<std::string> layer_signatures(const Graph& graph);

// The layers, grouped by signature.
std::vector<std::vector<int>> distinct_layers(const Graph& graph);

}  // namespace pipeplan
