#pragma once

#include <span>

#include "core/units.h"

namespace pipeplan {

struct SwappedBlock {
  Duration compute{};
  Duration exchange{};  // Copying it to the host and another block back.
};

// The time of a pass over `blocks`, given in the order in which they run, when the last `swapped`
// of them start on the host. As each of the first `swapped` ends, it trades places with the next
// block that is missing. One worker makes these exchanges, one after another, beside the compute.
Duration pass_with_swapping(std::span<const SwappedBlock> blocks, int swapped);

}  // namespace pipeplan
