#include "simulator/ledger.h"

namespace pipeplan {

MemoryPeaks trace_memory(std::span<const Instruction> program, const StageMemory& memory) {
  MemoryPeaks peaks;
  MemoryUse held;
  MemoryUse training;
  int in_flight = 0;
  for (const Instruction& instruction : program) {
    if (instruction.step == Step::forward) {
      training.raise_to(held + memory.forward);
      held += memory.saved;
      peaks.in_flight = std::max(peaks.in_flight, ++in_flight);
    } else if (instruction.step == Step::backward) {
      held -= memory.saved;
      training.raise_to(held + memory.backward);
      --in_flight;
    }
  }
  const auto on_top = [&](const MemoryUse& transient) {
    return memory.resident + transient +
           MemoryUse(MemoryKind::slack, transient.total().scaled(memory.slack));
  };
  peaks.by_phase = {{Phase::training, on_top(training)},
                    {Phase::optimizer_step, on_top(memory.optimizer_step)},
                    {Phase::loading, memory.loading},
                    {Phase::evaluation, on_top(memory.evaluation)}};
  return peaks;
}

}  // namespace pipeplan
