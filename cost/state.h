#pragma once

#include <span>
#include <vector>

#include "core/profile.h"
#include "model/footprint.h"

namespace pipeplan {

struct StateWork {
  StateCost cost;  // Without its time, which is that of `update`.
  std::vector<Kernel> update;
};

// What these parameters take with their gradients and optimizer state. `kind` is what frozen and
// trained weights are counted as; adapters are counted apart.
StateWork state_of(std::span<const Parameter> parameters, MemoryKind kind, const Job& job,
                   const Target& target);

}  // namespace pipeplan
