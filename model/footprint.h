#pragma once

#include <variant>
#include <vector>

#include "core/target.h"
#include "model/operations.h"

namespace pipeplan {

// batch x (m x k)(k x n).
struct MatmulKernel {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
};

struct AttentionKernel {
  std::int64_t heads = 0;  // Over the whole batch.
  std::int64_t queries = 0;
  double keys = 0;  // The mean number that a query sees.
  std::int64_t head_dim = 0;
  bool backward = false;
};

// Kernels whose time is that of reading and writing memory.
struct MemoryKernels {
  Bytes traffic;
  int launches = 1;
};

using Kernel = std::variant<MatmulKernel, AttentionKernel, MemoryKernels>;

struct Parameter {
  Shape shape;
  DType dtype = DType::bf16;
  bool trainable = false;
  bool is_adapter = false;

  std::int64_t elements() const { return TensorType{shape}.elements(); }
  Bytes bytes() const { return storage_bytes(dtype, elements()); }
};

// One use of an operator.
struct Call {
  std::vector<TensorType> inputs;
  Weights weights;
  Implementation implementation = Implementation::fused;

  bool is_fused() const { return implementation == Implementation::fused; }

  // A parameter that is never quantised.
  Parameter plain_parameter(Shape shape) const {
    return {std::move(shape), weights.compute_type, weights.trainable};
  }
};

// All that a call computes, keeps and needs. What concerns the backward pass is ignored when no
// output needs a gradient.
struct Footprint {
  std::vector<TensorType> outputs;
  std::vector<Parameter> parameters;
  bool outputs_are_views = false;  // Of the first input.
  bool passes_gradient = false;    // An input of the output's size gets its gradient uncopied.

  std::vector<int> saved_inputs;
  bool saves_output = false;
  Bytes saved_private;       // Tensors that only the backward reads.
  Bytes forward_workspace;   // Above the outputs and the saved tensors.
  Bytes backward_workspace;  // Above the gradients of inputs and outputs.

  std::vector<Kernel> forward;
  std::vector<Kernel> backward;
};

}  // namespace pipeplan
