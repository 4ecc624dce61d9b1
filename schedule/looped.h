#pragma once

#include "core/schedule.h"

// Each rank holds `chunks` stages, and stage s is on rank s mod ranks.
namespace pipeplan {

// Interleaved orders take the micro-batches in equal rounds of at least one for each rank.
bool can_interleave(int ranks, int microbatches);

// Narayanan et al. 2021, as in Megatron-LM and PyTorch.
Schedule interleaved_1f1b(int ranks, int chunks, int microbatches);

// PyTorch's, with split backwards. With one chunk it is ZB-H1 of Qi et al. 2024.
Schedule interleaved_zero_bubble(int ranks, int chunks, int microbatches);

// Lamy-Poirier 2023.
Schedule looped_breadth_first(int ranks, int chunks, int microbatches);

// Qi et al. 2024: one stage a rank, with 1F1B's memory for H1 and about twice that for H2.
Schedule zero_bubble_h1(int ranks, int microbatches);
Schedule zero_bubble_h2(int ranks, int microbatches);

}  // namespace pipeplan
