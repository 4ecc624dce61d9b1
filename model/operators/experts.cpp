#include "model/registry.h"

namespace pipeplan {

Footprint describe(const Route& route, const Call& call) {
  const TensorType& tokens = call.inputs[0];
  const TensorType& scores = call.inputs[1];
  const TensorType rows{{tokens.shape[0], tokens.shape[1], route.chosen, tokens.width()},
                        tokens.dtype};
  const TensorType weights = rows.with_width(1);
  const Bytes choices_and_their_order =
      storage_bytes(DType::int64, (call.is_direct() ? 2 : 3) * weights.elements());
  const MemoryKernels move{rows.bytes() * 2 + scores.fp32_bytes() * 4, 10};
  return {.outputs = {rows, weights},
          .saved_private = scores.fp32_bytes() + choices_and_their_order,
          .backward_workspace =
              call.is_direct() ? std::max(tokens.bytes(), scores.fp32_bytes() * 2) : Bytes{},
          .forward = {move},
          .backward = {move}};
}

Footprint describe(const Combine& combine, const Call& call) {
  const TensorType& rows = call.inputs[0];
  const TensorType output{{rows.shape[0], rows.shape[1], rows.width()}, rows.dtype};
  const Bytes size = rows.bytes();
  if (call.is_direct()) {  // Each token's first choice, then its second, and so on.
    const auto launches = static_cast<int>(2 * rows.shape[2]);
    return {.outputs = {output},
            .saved_inputs = {0, 1},
            .forward_workspace = output.bytes(),
            .backward_workspace = output.bytes(),
            .forward = {MemoryKernels{size * 5, launches}},
            .backward = {MemoryKernels{size * 10, launches * 3}}};
  }
  if (call.is_fused()) {
    return {.outputs = {output},
            .saved_inputs = {0, 1},
            .forward = {MemoryKernels{size + output.bytes()}},
            .backward = {MemoryKernels{size * 2 + output.bytes(), 2}}};
  }
  // The rows are copied back into token order, and autograd saves both orders. transformers then
  // weights them a chunk at a time.
  constexpr Bytes largest_chunk{std::int64_t{1} << 28};
  const Bytes wide = combine.in_fp32 ? rows.fp32_bytes() : size;
  const Bytes product = std::min(wide, largest_chunk);
  const double share = static_cast<double>(product.count) / static_cast<double>(wide.count);
  const Bytes wide_sum = wide > size ? output.fp32_bytes().scaled(share) : Bytes{};
  // Frozen experts save neither the tokens nor their routed rows, but variables still hold both.
  const Bytes routed = call.weights.trainable ? Bytes{} : output.bytes() + size;
  return {.outputs = {output},
          .saved_inputs = {0, 1},
          .saved_private = size,
          .forward_workspace = routed + product + wide_sum,
          .backward_workspace = wide > size ? std::max(size, product * 2 + wide_sum) : size,
          .forward = {MemoryKernels{size * 3 + wide * 2 + output.bytes(), 3}},
          .backward = {MemoryKernels{size * 6 + wide * 4 + output.bytes(), 4}}};
}

}  // namespace pipeplan
