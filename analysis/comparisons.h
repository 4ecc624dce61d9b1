#pragma once

#include <vector>

#include "planner/problem.h"
#include "planner/search.h"

namespace pipeplan {

// A search on the side must not take as long as the one that was asked for.
inline constexpr std::int64_t side_budget = default_budget / 50;

// The usual partitioners on the plan's GPUs in the order listed, with the plan's layout and the
// best memory choices that `pins` allow. For a plan with one stage, they get every GPU.
std::vector<Baseline> compare_partitioners(const Problem& problem, const Pins& pins,
                                           const Outcome& outcome);

// The best plan of each other shape that people weigh: one GPU, replicas alone, a pipeline.
std::vector<Option> compare_shapes(const Problem& problem, const Pins& pins, const Plan& plan);

}  // namespace pipeplan
