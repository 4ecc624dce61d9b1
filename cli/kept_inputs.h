#pragma once

#include <string>

#include "cli/commands.h"

namespace pipeplan {

// Refuses, before any work, an output that would replace an input. A plan may replace the plan that
// it started from, and a profile or a calibration one that it builds on.
void keep_inputs(const std::string& command, const Arguments& arguments);

}  // namespace pipeplan
