#pragma once

#include <map>
#include <span>

#include "core/schedule.h"
#include "core/stage_cost.h"

namespace pipeplan {

struct MemoryPeaks {
  std::map<Phase, MemoryUse> by_phase;
  int in_flight = 0;
};

// Follows a rank's allocations and releases through its program. `stages` are the whole pipeline's.
MemoryPeaks trace_memory(std::span<const Instruction> program, std::span<const StageMemory> stages);

}  // namespace pipeplan
