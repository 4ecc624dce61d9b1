#pragma once

#include "planner/problem.h"

namespace pipeplan {

// Refuses pins that contradict each other, the job or the target, and adds what they imply.
Pins checked_pins(const Problem& problem, Pins pins);

// The plan that searches nothing: the GPUs in the order listed, and the target's defaults for
// whatever is not pinned. `assumptions` gets a phrase for each default.
Plan plan_as_given(const Problem& problem, Pins pins, std::vector<std::string>& assumptions);

// Parts of those two.
void check_schedule(const Target& target, ScheduleKind kind);
std::vector<int> split_as_given(const Problem& problem, const Pins& pins, int stages,
                                std::vector<std::string>& assumptions);
std::vector<MemoryChoice> choices_as_given(const Problem& problem, const Pins& pins, int stages,
                                           std::vector<std::string>& assumptions);

// The most blocks that the target can keep on the host for this job, with one stage.
int most_swapped_blocks(const Problem& problem);

// Whether a pipeline is within core/limits.h, and the error for one that is not.
bool can_simulate(int stages, int microbatches);
InputError too_many_microbatches(int stages, int microbatches);

}  // namespace pipeplan
