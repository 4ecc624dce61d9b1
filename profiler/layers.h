#pragma once

#include "launch/pulse.h"
#include "runtime/device.h"

namespace pipeplan {

// Measures what the order's profile still lacks, one layer at a time, and reports each as it ends.
void profile_layers(const Order& order, Device& device, Pulse& pulse);

}  // namespace pipeplan
