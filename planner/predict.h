#pragma once

#include "planner/placement.h"
#include "simulator/engine.h"

namespace pipeplan {

// Simulates a plan, whether or not it fits. `timeline` gets the spans of each of its ranks.
Outcome predict(const Problem& problem, const Plan& plan, Trace* timeline = nullptr);

}  // namespace pipeplan
