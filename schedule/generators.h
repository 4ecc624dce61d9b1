#pragma once

#include "core/schedule.h"

namespace pipeplan {

// One stage a rank. With a single stage, 1F1B is plain gradient accumulation.
Schedule make_schedule(ScheduleKind kind, int stages, int microbatches);

// The forwards that a stage runs before its first backward, which is the most that it ever holds.
int in_flight(ScheduleKind kind, int stages, int microbatches, int stage);

}  // namespace pipeplan
