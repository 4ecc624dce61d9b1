#pragma once

#include "launch/pulse.h"

namespace pipeplan {

// Tells its launcher of the others' progress and failures, and them of its own, through the store.
// On the first node it also serves that store, which thus outlives any rank. It returns when the
// job is over everywhere.
void liaise(const Order& order, Pulse& pulse);

}  // namespace pipeplan
