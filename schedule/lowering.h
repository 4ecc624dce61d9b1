#pragma once

#include "core/schedule.h"
#include "core/target.h"

namespace pipeplan {

// Adds the sends, the receives and the end of the step to a schedule with one stage a rank.
Program lower(const Schedule& schedule, Transfer transfer);

}  // namespace pipeplan
