#pragma once

#include "planner/search.h"

namespace pipeplan {

// Equally fast plans can gain differently from other sharding strategies. This gives the optimum
// that the search finds with the cluster sorted, which is the same however the user listed it.
Plan optimum_of_any_listing(const Problem& problem, const Pins& pins, const Plan& optimum,
                            std::int64_t work, const Supervision& supervision);

}  // namespace pipeplan
