#pragma once

#include <string>
#include <vector>

#include "planner/problem.h"

namespace pipeplan {

// Why the plan is as it is: what its nearest neighbours do when they are simulated.
std::vector<std::string> explain(const Problem& problem, const Pins& pins, const Outcome& outcome);

}  // namespace pipeplan
