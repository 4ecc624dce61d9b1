#pragma once

#include "core/schedule.h"
#include "core/units.h"

namespace pipeplan {

// One stage on its own rank.
struct StageLoad {
  Duration forward{};
  Duration input_gradient{};
  Duration weight_gradient{};
  Duration delay{};  // Of a message to or from the next stage.
  Bytes saved;       // From a forward to its input gradient,
  Bytes kept;        // of which this much stays until the weight gradient.
  Bytes room;        // For those, of all micro-batches.
};

// Orders with split backwards that are made for these times and stay within each stage's room, from
// several greedy rules. Which is fastest is for the simulator to say. There are none if some stage
// has no room for one micro-batch.
std::vector<Schedule> custom_orders(const std::vector<StageLoad>& stages, int microbatches);

}  // namespace pipeplan
