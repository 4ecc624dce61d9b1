#pragma once

#include <deque>
#include <functional>

#include "model/graph.h"
#include "runtime/weight.h"

namespace pipeplan {

// Writes a weight's first values into a contiguous tensor of its shape and of any floating type.
using Filler = std::function<void(const Weight& weight, const at::Tensor& destination)>;

// The same values on any device and under any split. An adapter starts as no change, unless
// `stirs_adapters`, which gives both of its matrices a gradient at the first step.
Filler random_filler(const Graph& graph, std::uint64_t seed, bool stirs_adapters);

// The weights of a run of layers. Those that are trained lie end to end in flat tensors, so that
// one call sums or updates them all: a tied matrix first, then other matrices, then vectors.
class Parameters {
 public:
  Parameters(const Graph& graph, int first_layer, int end_layer, c10::Device device,
             const Filler& fill);

  const std::deque<Weight>& all() const { return weights_; }
  const std::vector<const Weight*>& of(OperatorId id) const { return by_operator_.at(id); }
  // False for the last stage's copy of the embedding, which the first stage stands for.
  bool is_original(const Weight& weight) const { return weight.owner >= first_operator_; }

  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradients() const { return gradients_; }
  const at::Tensor& masters() const { return masters_; }  // In fp32: the values, if those are.
  std::int64_t matrix_elements() const { return matrix_elements_; }
  std::int64_t tied_elements() const { return tied_elements_; }
  std::int64_t copied_elements() const { return first_operator_ > 0 ? tied_elements_ : 0; }

  // A trained weight's part of any tensor that is laid out like `values`.
  static at::Tensor part_of(const at::Tensor& flat, const Weight& weight) {
    return flat.narrow(0, weight.offset, weight.spec.elements()).view(weight.spec.shape);
  }

 private:
  void collect(const Graph& graph, OperatorId end);
  void lay_out(const Graph& graph, DType type, c10::Device device);

  OperatorId first_operator_;
  std::deque<Weight> weights_;
  std::map<OperatorId, std::vector<const Weight*>> by_operator_;
  at::Tensor values_;
  at::Tensor gradients_;
  at::Tensor masters_;
  std::int64_t matrix_elements_ = 0;
  std::int64_t tied_elements_ = 0;
};

// The embedding whose table a later layer borrows, if one does.
std::optional<OperatorId> tied_operator(const Graph& graph);

}  // namespace pipeplan
