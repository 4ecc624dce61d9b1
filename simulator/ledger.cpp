#include "simulator/ledger.h"

namespace pipeplan {

MemoryPeaks trace_memory(std::span<const Instruction> program,
                         std::span<const StageMemory> stages) {
  MemoryPeaks peaks;
  StageMemory own;  // Of all the rank's stages, which update and evaluate one at a time.
  MemoryUse held;
  MemoryUse training;
  int in_flight = 0;
  for (const Instruction& instruction : program) {
    const StageMemory& memory = stages[instruction.stage];
    switch (instruction.step) {
      case Step::forward:
        training.raise_to(held + memory.forward);
        held += memory.saved;
        peaks.in_flight = std::max(peaks.in_flight, ++in_flight);
        break;
      case Step::backward:
        held -= memory.saved;
        training.raise_to(held + memory.backward);
        --in_flight;
        break;
      case Step::input_gradient:
        held -= memory.saved;
        training.raise_to(held + memory.backward);
        training.raise_to(held += memory.kept);
        break;
      case Step::weight_gradient:
        held -= memory.kept;
        --in_flight;
        break;
      case Step::optimizer:  // Each stage has one.
        own.resident += memory.resident;
        own.loading += memory.loading;
        own.optimizer_step.raise_to(memory.optimizer_step);
        own.evaluation.raise_to(memory.evaluation);
        own.slack = memory.slack;
        break;
      default:
        break;
    }
  }
  const auto on_top = [&](const MemoryUse& transient) {
    return own.resident + transient +
           MemoryUse(MemoryKind::slack, transient.total().scaled(own.slack));
  };
  peaks.by_phase = {{Phase::training, on_top(training)},
                    {Phase::optimizer_step, on_top(own.optimizer_step)},
                    {Phase::loading, own.loading},
                    {Phase::evaluation, on_top(own.evaluation)}};
  return peaks;
}

}  // namespace pipeplan
