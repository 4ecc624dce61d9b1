#pragma once

#include "planner/problem.h"

namespace pipeplan {

// `plan_as_given` for the schedules that the search does not cover: a rank may hold several stages.
Plan plan_with_any_schedule(const Problem& problem, const Pins& pins,
                            std::vector<std::string>& assumptions);

}  // namespace pipeplan
