#pragma once

#include <string>
#include <vector>

#include "analysis/request.h"

namespace pipeplan {

// Refuses sizes that can only be slips, and warns of input that is allowed but probably not meant.
void check_plausible(const Request& request, Resolved& resolved);

}  // namespace pipeplan
