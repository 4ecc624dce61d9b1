#include "runtime/kernels/common.h"

// Each gives the mean over its micro-batch.
namespace pipeplan::kernels {

void forward(const CrossEntropy& /*loss*/, Frame& frame) {
  if (frame.batch.on_prediction) frame.batch.on_prediction(frame.inputs[0]);
  const at::Tensor logits = as_matrix(frame.inputs[0]);
  const at::Tensor log_sums = allocate({logits.size(0), 1}, DType::fp32, logits.device());
  for_row_chunks(logits.size(0), [&](const auto& rows) {
    const at::Tensor wide = fp32_copy(rows(logits));
    const at::Tensor largest = wide.amax({1}, true);
    rows(log_sums).copy_(wide.sub_(largest).exp_().sum(1, true).log_().add_(largest));
  });
  const at::Tensor right = fp32_copy(logits.gather(1, frame.inputs[1].view({-1, 1})));
  frame.outputs = {right.sub_(log_sums).mean().neg_()};
  frame.kept = {log_sums};
}

void backward(const CrossEntropy& /*loss*/, Frame& frame) {
  const at::Tensor logits = as_matrix(frame.inputs[0]);
  const double weight = frame.batch.loss_weight / static_cast<double>(logits.size(0));
  frame.input_gradients[0] = allocate_like(frame.inputs[0]);
  for_row_chunks(logits.size(0), [&](const auto& rows) {
    const at::Tensor chances = fp32_copy(rows(logits)).sub_(rows(frame.kept[0])).exp_();
    const at::Tensor labels = rows(frame.inputs[1].view({-1, 1}));
    chances.scatter_(1, labels, chances.gather(1, labels).sub_(1));
    rows(as_matrix(frame.input_gradients[0])).copy_(chances.mul_(weight));
  });
}

void forward(const SquaredError& /*loss*/, Frame& frame) {
  if (frame.batch.on_prediction) frame.batch.on_prediction(frame.inputs[0]);
  const at::Tensor error = fp32_copy(frame.inputs[0]).sub_(frame.inputs[1]).view(-1);
  frame.outputs = {error.dot(error).div_(error.numel())};
  frame.kept = {error, frame.inputs[0].new_empty({0})};  // The second only tells the type.
}

void backward(const SquaredError& /*loss*/, Frame& frame) {
  const at::Tensor& error = frame.kept[0];
  error.mul_(2 * frame.batch.loss_weight / static_cast<double>(error.numel()));
  frame.input_gradients[0] =
      frame.kept[1].new_empty(error.sizes()).copy_(error).view(frame.input_shapes[0]);
}

}  // namespace pipeplan::kernels
