#include "model/registry.h"

namespace pipeplan {

Footprint describe(const Input& input, const Call& /*call*/) {
  return {.outputs = {input.type}, .forward = {MemoryKernels{input.type.bytes()}}};
}

Footprint describe(const Embedding& embedding, const Call& call) {
  const Parameter table = call.plain_parameter({embedding.rows, embedding.width});
  TensorType output{call.inputs[0].shape, table.dtype};
  output.shape.push_back(embedding.width);
  // The gradient is dense: a whole table is zeroed, filled and added to the one that is kept.
  return {.outputs = {output},
          .parameters = {table},
          .saved_inputs = {0},
          .backward_workspace = table.bytes(),
          .forward = {MemoryKernels{output.bytes() * 2}},
          .backward = {MemoryKernels{output.bytes() * 2 + table.bytes() * 4, 8}}};
}

}  // namespace pipeplan
