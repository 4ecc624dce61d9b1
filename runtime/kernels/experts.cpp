#include <ATen/ops/_softmax_backward_data.h>

#include "runtime/kernels/common.h"

// Rows are gathered one choice at a time, never scattered onto each other, so that every run adds
// them in the same order.
namespace pipeplan::kernels {
namespace {

at::Tensor rows_of_choice(const at::Tensor& rows, const Routing& routing, std::int64_t choice) {
  return as_matrix(rows).index_select(0, routing.rows.select(1, choice));
}

// Returns the token of each row.
at::Tensor sort_by_expert(const at::Tensor& choices, std::int64_t experts, Routing& routing) {
  const at::Tensor flat = choices.view(-1);
  const at::Tensor order = flat.argsort(true, 0, false);
  routing.rows = order.argsort().view_as(choices);
  const at::Tensor counts = flat.bincount({}, experts).cpu();
  routing.counts.assign(counts.const_data_ptr<std::int64_t>(),
                        counts.const_data_ptr<std::int64_t>() + experts);
  return order.floor_divide_(choices.size(1));
}

}  // namespace

void forward(const Route& route, Frame& frame) {
  const at::Tensor& tokens = frame.inputs[0];
  const at::Tensor chances = as_matrix(frame.inputs[1]).softmax(1, at::kFloat);
  const auto [weights, choices] = chances.topk(route.chosen, 1);
  if (route.normalises) weights.div_(weights.sum(1, true));
  const at::Tensor sources = sort_by_expert(choices, chances.size(1), frame.routing);
  const Shape shape{tokens.size(0), tokens.size(1), route.chosen, -1};
  frame.outputs = {as_matrix(tokens).index_select(0, sources).view(shape),
                   weights.to(tokens.scalar_type()).view(shape)};
  frame.kept = {chances, choices};
}

void backward(const Route& route, Frame& frame) {
  const at::Tensor& rows = frame.output_gradients[0];
  if (frame.wanted[0]) {
    const at::Tensor sum = rows_of_choice(rows, frame.routing, 0);
    for (std::int64_t choice = 1; choice < route.chosen; ++choice) {
      sum.add_(rows_of_choice(rows, frame.routing, choice));
    }
    frame.input_gradients[0] = sum.view(frame.input_shapes[0]);
  }
  if (!frame.wanted[1]) return;
  const at::Tensor& chances = frame.kept[0];
  const at::Tensor& choices = frame.kept[1];
  const at::Tensor gradient = fp32_copy(frame.output_gradients[1].view_as(choices));
  if (route.normalises) {
    const at::Tensor chosen = chances.gather(1, choices);
    const at::Tensor total = chosen.sum(1, true);
    gradient.sub_(chosen.mul_(gradient).sum(1, true).div_(total)).div_(total);
  }
  const at::Tensor spread = allocate_like(chances).zero_().scatter_(1, choices, gradient);
  frame.input_gradients[1] = at::_softmax_backward_data(spread, chances, 1, at::kFloat)
                                 .to(rows.scalar_type())
                                 .view(frame.input_shapes[1]);
}

void forward(const Combine& /*combine*/, Frame& frame) {
  const at::Tensor& rows = frame.inputs[0];
  const at::Tensor weights = frame.inputs[1].view_as(frame.routing.rows);
  frame.outputs = {rows.new_zeros({rows.size(0), rows.size(1), rows.size(3)})};
  for (std::int64_t choice = 0; choice < weights.size(1); ++choice) {
    as_matrix(frame.outputs[0])
        .addcmul_(rows_of_choice(rows, frame.routing, choice), weights.narrow(1, choice, 1));
  }
}

void backward(const Combine& /*combine*/, Frame& frame) {
  const Routing& routing = frame.routing;
  const at::Tensor dy = as_matrix(frame.output_gradients[0]);
  const at::Tensor weights = frame.inputs[1].view_as(routing.rows);
  Tensors& gradients = frame.input_gradients;
  for (const int input : {0, 1}) {
    if (frame.wanted[input]) gradients[input] = allocate_like(frame.inputs[input]);
  }
  for (std::int64_t choice = 0; choice < weights.size(1); ++choice) {
    if (frame.wanted[0]) {
      as_matrix(gradients[0])
          .index_copy_(0, routing.rows.select(1, choice), dy.mul(weights.narrow(1, choice, 1)));
    }
    if (frame.wanted[1]) {
      gradients[1].view_as(weights).select(1, choice).copy_(
          rows_of_choice(frame.inputs[0], routing, choice).mul_(dy).sum(1));
    }
  }
}

}  // namespace pipeplan::kernels
