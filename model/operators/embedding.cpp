#include "model/registry.h"

namespace pipeplan {

Footprint describe(const Input& input, const Call& /*call*/) {
  return {.outputs = {input.type}, .forward = {MemoryKernels{input.type.bytes()}}};
}

Footprint describe(const Embedding& embedding, const Call& call) {
  const Parameter table =
      call.plain_parameter({embedding.rows, embedding.width}, ParameterRole::table);
  TensorType output{call.inputs[0].shape, table.dtype};
  output.shape.push_back(embedding.width);
  // Autograd's gradient is dense: a whole table is zeroed, filled and added to the one that is
  // kept.
  const Bytes dense = call.is_direct() ? Bytes{} : table.bytes();
  return {.outputs = {output},
          .parameters = {table},
          .saved_inputs = {0},
          .backward_workspace = dense,
          .forward = {MemoryKernels{output.bytes() * 2}},
          .backward = {MemoryKernels{output.bytes() * 2 + dense * 4, 8}}};
}

}  // namespace pipeplan
