#include "model/graph.h"

#include "model/registry.h"

namespace pipeplan {

Footprint Graph::footprint(OperatorId id, const Implementations& implementations) const {
  const Operator& node = operators[id];
  std::vector<TensorType> inputs;
  inputs.reserve(node.inputs.size());
  for (const TensorId input : node.inputs) inputs.push_back(tensors[input].type);
  return footprint_of(node.operation, std::move(inputs), node.weights, implementations);
}

OperatorId Graph::last_use(TensorId tensor) const {
  OperatorId last = tensors[tensor].producer;
  for (const auto& edge : boost::make_iterator_range(boost::out_edges(last, operators))) {
    if (operators[edge].tensor == tensor) last = std::max(last, boost::target(edge, operators));
  }
  return last;
}

}  // namespace pipeplan
