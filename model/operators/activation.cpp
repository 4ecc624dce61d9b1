#include "model/registry.h"

namespace pipeplan {
namespace {

// Some functions are spelled out in Python, and save the steps of their formula.
struct Formula {
  int saved_steps = 0;
  int launches = 1;
};

Formula formula_of(Function function, const Call& call) {
  if (call.is_fused()) return {};
  switch (function) {
    case Function::gelu_new:
      return {3, 8};
    case Function::gelu_fast:
      return {6, 9};
    case Function::quick_gelu:
    case Function::softcap:
      return {1, 3};
    default:
      return {};
  }
}

}  // namespace

Footprint describe(const Activation& activation, const Call& call) {
  const Bytes size = call.inputs[0].bytes();
  const Formula formula = formula_of(activation.function, call);
  const bool is_spelled_out = formula.launches > 1;
  const bool saves_output = activation.function == Function::relu;
  const bool saves_input =
      !saves_output && !(is_spelled_out && activation.function == Function::softcap);
  return {.outputs = {call.inputs[0]},
          .saved_inputs = saves_input ? std::vector{0} : std::vector<int>{},
          .saves_output = saves_output,
          .saved_private = size * formula.saved_steps,
          .backward_workspace = is_spelled_out ? size : Bytes{},
          .forward = {MemoryKernels{size * 2 * formula.launches, formula.launches}},
          .backward = {MemoryKernels{size * 3 * formula.launches, formula.launches}}};
}

Footprint describe(const GatedActivation& activation, const Call& call) {
  const Bytes size = call.inputs[0].bytes();
  if (call.is_fused()) {
    return {.outputs = {call.inputs[0]},
            .saved_inputs = {0, 1},
            .forward = {call.is_direct() ? MemoryKernels{size * 5, 2} : MemoryKernels{size * 3}},
            .backward = {call.is_direct() ? MemoryKernels{size * 11, 4} : MemoryKernels{size * 5}}};
  }
  Footprint footprint = describe(Activation{activation.function}, call);
  footprint.saved_inputs.push_back(1);
  footprint.saves_output = false;
  footprint.saved_private += size;  // The product saves the activated gate.
  footprint.forward.emplace_back(MemoryKernels{size * 3});
  footprint.backward.emplace_back(MemoryKernels{size * 6, 2});
  return footprint;
}

}  // namespace pipeplan
