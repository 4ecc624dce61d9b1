#pragma once

#include "launch/pulse.h"
#include "runtime/device.h"

namespace pipeplan {

// Times sends and all-reduces by size, inside each node and between nodes. Rank 0 reports them.
void probe_links(const Order& order, Device& device, Pulse& pulse);

}  // namespace pipeplan
