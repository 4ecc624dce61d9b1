#pragma once

#include "planner/placement.h"
#include "simulator/engine.h"

namespace pipeplan {

// The placement's pipelines and links, with the stages' timings left to be filled in.
Deployment deploy(const Placement& placement, const Program& program, Transfer transfer);

// Simulates a plan, whether or not it fits. `timeline` gets the spans of each of its ranks.
Outcome predict(const Problem& problem, const Plan& plan, Trace* timeline = nullptr);

}  // namespace pipeplan
