#pragma once

#include "core/schedule.h"

// Rank r holds stage r, on the way down, and stage 2 * ranks - 1 - r, on the way back up.
namespace pipeplan {

// Qi et al. 2024, in PyTorch's fixed form.
Schedule zero_bubble_v(int ranks, int microbatches);

// DeepSeek's. It needs two micro-batches for each rank. A forward and a backward that it would
// overlap are run one after the other.
Schedule dual_pipe_v(int ranks, int microbatches);

}  // namespace pipeplan
