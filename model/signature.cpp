#include "model/signature.h"

#include <fmt/format.h>

#include <map>

#include "model/registry.h"

namespace pipeplan {
namespace {

std::string text_of(const Shape& shape, DType dtype, bool has_gradient) {
  return fmt::format("[{}]{}{} ", fmt::join(shape, ","), static_cast<int>(dtype),
                     has_gradient ? "g" : "");
}

std::string text_of(const Graph& graph, const std::vector<TensorId>& ids) {
  std::string text;
  for (const TensorId id : ids) {
    const TensorType& type = graph.tensors[id].type;
    text += text_of(type.shape, type.dtype, type.needs_gradient);
  }
  return text;
}

// The settings that change the work without changing a shape.
std::string settings_of(const Operation& operation, std::int64_t tokens) {
  if (const auto* attention = std::get_if<Attention>(&operation)) {
    const std::int64_t window = attention->window < tokens ? attention->window : 0;
    return fmt::format("{} {} {} {} {}", attention->heads, attention->causal, window,
                       attention->cap > 0, attention->dropout > 0);
  }
  if (const auto* activation = std::get_if<Activation>(&operation)) {
    return std::to_string(static_cast<int>(activation->function));
  }
  if (const auto* activation = std::get_if<GatedActivation>(&operation)) {
    return std::to_string(static_cast<int>(activation->function));
  }
  return "";
}

}  // namespace

std::vector<std::string> layer_signatures(const Graph& graph) {
  const std::vector<std::vector<TensorId>> crossings = graph.crossings();
  const Implementations implementations = direct_implementations(false);
  std::vector<std::string> signatures;
  for (std::size_t i = 0; i < graph.layers.size(); ++i) {
    std::string text = text_of(graph, crossings[i]) + "-> " + text_of(graph, crossings[i + 1]);
    for (OperatorId id = graph.layers[i].first; id < graph.layers[i].end; ++id) {
      const Operator& node = graph.operators[id];
      const Shape& output = graph.tensors[node.outputs[0]].type.shape;
      text += fmt::format("\n{} {} {} {}-> {}", node.operation.index(), node.borrows_matrix,
                          settings_of(node.operation, output.size() > 1 ? output[1] : 0),
                          text_of(graph, node.inputs), text_of(graph, node.outputs));
      for (const Parameter& parameter : graph.footprint(id, implementations).parameters) {
        text += text_of(parameter.shape, parameter.dtype, parameter.trainable);
      }
    }
    signatures.push_back(std::move(text));
  }
  return signatures;
}

std::vector<std::vector<int>> distinct_layers(const Graph& graph) {
  std::vector<std::vector<int>> groups;
  std::map<std::string, std::size_t> group_of;
  int layer = 0;
  for (const std::string& signature : layer_signatures(graph)) {
    const auto [entry, is_new] = group_of.emplace(signature, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(layer++);
  }
  return groups;
}

}  // namespace pipeplan
