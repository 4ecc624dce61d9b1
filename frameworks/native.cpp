#include "frameworks/framework.h"
#include "model/registry.h"

namespace pipeplan {
namespace {

Settings pipeplan_flags(const Question& question, const Plan& plan) {
  return {
      .destination = "The plan as flags of pipeplan",
      .lines = {flags_of(plan) + " --global-batch " + std::to_string(question.job.global_batch)}};
}

}  // namespace

Framework ideal_framework() { return {{.name = "ideal"}, pipeplan_flags}; }

// Plain LibTorch calls: its fused norms and attention, and nothing that needs a kernel of our own.
Framework native_framework() {
  using enum Implementation;
  Target target = pytorch_target();
  target.name = "native";
  target.implementations = {{std::string(Rotary::name), eager},
                            {std::string(GatedActivation::name), eager},
                            {std::string(Combine::name), eager},
                            {std::string(CrossEntropy::name), upcast}};
  target.transfer = Transfer::overlapped;
  target.host_time_per_kernel = std::chrono::microseconds(6);
  target.quantises_on_device = true;
  target.input_copies = 1;
  return {target, pipeplan_flags};
}

}  // namespace pipeplan
