#pragma once

#include <string>

#include "core/trace.h"

namespace pipeplan {

// A letter for each kind of memory, dots for what is free, and a bar at the limit. `scale` is the
// size that fills `width`, so that the bars of unequal GPUs compare.
std::string memory_bar(const DevicePrediction& device, Bytes scale, int width);

// Each kind that is in use, with its letter and size.
std::string memory_legend(const MemoryUse& use, const std::string& indent);

}  // namespace pipeplan
