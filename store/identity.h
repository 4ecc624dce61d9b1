#pragma once

#include <map>

#include "launch/assignment.h"
#include "launch/messages.h"

namespace pipeplan {

// By the flag, or the part of the plan, that each value comes from.
using Identity = std::map<std::string, std::string>;

// Taken from the end of the data, unless they have a file of their own.
int held_out_samples(const Job& job, const TrainingOptions& options);

// All that would make the rest of a run mean something else. The split is no part of it, and files
// are known by their content, so that they can move.
Identity run_identity(const Assignment& assignment, const TrainingOptions& options);

// The flags that a resumed run may change, as they would be typed.
std::string optimizer_flags(const TrainingOptions& options);

// All that the launchers of one job must have been given alike.
Identity job_identity(const Assignment& assignment, const Order& order);

}  // namespace pipeplan
