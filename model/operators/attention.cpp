#include "model/registry.h"

namespace pipeplan {
namespace {

double mean_keys_seen(const Attention& attention, std::int64_t keys) {
  const auto all = static_cast<double>(keys);
  if (!attention.causal) return all;
  const double window =
      attention.window > 0 ? std::min(all, static_cast<double>(attention.window)) : all;
  return window - window * window / (2 * all);
}

}  // namespace

Footprint describe(const Rotary& /*rotary*/, const Call& call) {
  const TensorType& input = call.inputs[0];
  const Bytes size = input.bytes();
  const auto passes = [&](MemoryKernels kernels, Bytes workspace) {
    return Footprint{.outputs = {input},
                     .forward_workspace = workspace,
                     .backward_workspace = workspace,
                     .forward = {kernels},
                     .backward = {kernels}};
  };
  switch (call.implementation) {
    case Implementation::fused:
      break;
    case Implementation::eager:  // x * cos + rotate_half(x) * sin
      return passes({size * 10, 5}, size * 2);
    case Implementation::upcast: {  // A complex product in fp32, which is copied twice.
      Footprint footprint = passes({input.fp32_bytes() * 8 + size * 2, 7}, input.fp32_bytes() * 2);
      // Each call gathers a row of the table for every token, and the product saves those.
      if (call.inputs.size() > 1) {
        footprint.saved_private = input.with_width(call.inputs[1].width()).fp32_bytes();
      }
      return footprint;
    }
  }
  return passes({size * 2}, {});
}

// Always a flash kernel: the scores never reach memory.
Footprint describe(const Attention& attention, const Call& call) {
  const TensorType& query = call.inputs[0];
  const TensorType& key = call.inputs[1];
  const AttentionKernel forward{.heads = query.shape[0] * attention.heads,
                                .queries = query.shape[1],
                                .keys = mean_keys_seen(attention, key.shape[1]),
                                .head_dim = query.width() / attention.heads};
  AttentionKernel backward = forward;
  backward.backward = true;
  const Bytes log_sum_exp = storage_bytes(DType::fp32, forward.heads * forward.queries);
  // The query's gradient is summed in fp32, and shared key heads get one for each query head.
  const Bytes expanded_keys =
      key.width() < query.width() ? key.with_width(query.width()).bytes() * 2 : Bytes{};
  return {.outputs = {query},
          .saved_inputs = {0, 1, 2},
          .saves_output = true,
          .saved_private = log_sum_exp,
          .backward_workspace = query.fp32_bytes() + log_sum_exp + expanded_keys,
          .forward = {forward},
          .backward = {backward}};
}

}  // namespace pipeplan
