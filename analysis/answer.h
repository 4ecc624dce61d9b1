#pragma once

#include "analysis/request.h"

namespace pipeplan {

// The best plan, with why, how the usual splits would have done, and what to change if none fits.
Answer find_plan(const Request& request);

// The same for the one plan that the request's pins and the target's defaults give.
Answer simulate_plan(const Request& request);

}  // namespace pipeplan
