#pragma once

#include <optional>

#include "planner/problem.h"

namespace pipeplan {

// A few seconds of one core.
inline constexpr std::int64_t default_budget = 250'000'000;

struct SearchResult {
  Status status = Status::unknown;
  std::optional<Plan> best;
  std::optional<Duration> lower_bound;  // Absent if no plan can fit.
};

// The fastest plan that fits, of all that `pins` allow. They must have been checked.
SearchResult search(const Problem& problem, const Pins& pins, std::int64_t work = default_budget);

// The plan that is over its limits by the least, as far as the budget reaches.
Plan closest_plan(const Problem& problem, const Pins& pins, std::int64_t work = default_budget);

}  // namespace pipeplan
