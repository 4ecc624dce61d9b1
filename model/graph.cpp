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

std::vector<Footprint> Graph::footprints(const Implementations& implementations) const {
  std::vector<Footprint> all;
  all.reserve(boost::num_vertices(operators));
  for (OperatorId id = 0; id < boost::num_vertices(operators); ++id) {
    all.push_back(footprint(id, implementations));
  }
  return all;
}

std::vector<std::vector<TensorId>> Graph::crossings() const {
  std::vector<std::vector<TensorId>> by_cut(layers.size() + 1);
  for (TensorId id = 0; id < std::ssize(tensors); ++id) {
    const int last = operators[last_use(id)].layer;
    for (int cut = operators[tensors[id].producer].layer + 1; cut <= last; ++cut) {
      by_cut[cut].push_back(id);
    }
  }
  return by_cut;
}

OperatorId Graph::last_use(TensorId tensor) const {
  OperatorId last = tensors[tensor].producer;
  for (const auto& edge : boost::make_iterator_range(boost::out_edges(last, operators))) {
    if (operators[edge].tensor == tensor) last = std::max(last, boost::target(edge, operators));
  }
  return last;
}

}  // namespace pipeplan
