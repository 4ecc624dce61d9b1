#pragma once

#include "core/plan.h"

namespace pipeplan {

// Any kind but `custom` and `file`. `chunks` is for those that leave it open. With a single stage,
// 1F1B is plain gradient accumulation.
Schedule make_schedule(ScheduleKind kind, int ranks, int microbatches, int chunks = 1);

Schedule schedule_of(const Plan& plan);

// The forwards that a stage of a plain schedule runs before its first backward: the most that it
// holds.
int in_flight(ScheduleKind kind, int stages, int microbatches, int stage);

}  // namespace pipeplan
