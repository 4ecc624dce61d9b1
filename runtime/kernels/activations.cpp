#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/threshold_backward.h>

#include "runtime/kernels/common.h"

namespace pipeplan::kernels {
namespace {

constexpr double quick_gelu_slope = 1.702;

// The other spellings of GELU are all its tanh form.
const char* gelu_form(Function function) { return function == Function::gelu ? "none" : "tanh"; }

at::Tensor activate(const Activation& activation, const at::Tensor& x) {
  switch (activation.function) {
    case Function::relu:
      return x.relu();
    case Function::silu:
      return at::silu(x);
    case Function::quick_gelu: {
      at::Tensor y = x.mul(quick_gelu_slope);
      return at::silu_(y).div_(quick_gelu_slope);
    }
    case Function::softcap:
      return x.div(activation.cap).tanh_().mul_(activation.cap);
    default:
      return at::gelu(x, gelu_form(activation.function));
  }
}

// dx = dy * f'(x). `dx` must not be `dy`. For ReLU, its output serves as `x` too.
void chain(const Activation& activation, const at::Tensor& x, const at::Tensor& dy,
           at::Tensor& dx) {
  switch (activation.function) {
    case Function::relu:
      at::threshold_backward_out(dx, dy, x, 0);
      break;
    case Function::silu:
      at::silu_backward_out(dx, dy, x);
      break;
    case Function::quick_gelu:
      at::silu_backward_out(dx, dy, dx.copy_(x).mul_(quick_gelu_slope));
      break;
    case Function::softcap:
      at::tanh_backward_out(dx, dy, dx.copy_(x).div_(activation.cap).tanh_());
      break;
    default:
      at::gelu_backward_out(dx, dy, x, gelu_form(activation.function));
  }
}

}  // namespace

void forward(const Activation& activation, Frame& frame) {
  frame.outputs = {activate(activation, frame.inputs[0])};
}

void backward(const Activation& activation, Frame& frame) {
  const at::Tensor& x = activation.function == Function::relu ? frame.outputs[0] : frame.inputs[0];
  frame.input_gradients[0] = allocate_like(x);
  chain(activation, x, frame.output_gradients[0], frame.input_gradients[0]);
}

void forward(const GatedActivation& activation, Frame& frame) {
  frame.outputs = {activate({activation.function}, frame.inputs[0]).mul_(frame.inputs[1])};
}

void backward(const GatedActivation& activation, Frame& frame) {
  const at::Tensor& gate = frame.inputs[0];
  const at::Tensor& dy = frame.output_gradients[0];
  if (frame.wanted[0]) {
    frame.input_gradients[0] = allocate_like(gate);
    chain({activation.function}, gate, dy, frame.input_gradients[0]);
    frame.input_gradients[0].mul_(frame.inputs[1]);
  }
  if (frame.wanted[1]) frame.input_gradients[1] = activate({activation.function}, gate).mul_(dy);
}

}  // namespace pipeplan::kernels
