#pragma once

#include "planner/search.h"

// What is done to a search's plans before they are shown.
namespace pipeplan {

// Best first. The best takes its GPUs as they are listed if that costs nothing. A custom order
// takes the lead if it is faster, and replaces each plan's own if the pins ask for one. Last,
// other strategies for the leader's blocks take the lead if they are faster.
std::vector<Plan> finished_plans(const Problem& problem, const Pins& pins, const Plan& best,
                                 std::vector<Plan> runners_up);

// The plan, with a custom order if the pins ask for one.
Plan in_pinned_order(const Problem& problem, const Pins& pins, const Plan& plan);

// Searched strategies move the best cuts and places. None if the plan has none, or is still the
// best.
std::optional<Plan> best_with_its_strategies(const Problem& problem, Pins pins, const Plan& plan,
                                             std::int64_t work, const Supervision& supervision);

}  // namespace pipeplan
