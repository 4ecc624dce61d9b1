#pragma once

#include <optional>
#include <string>

#include "core/schedule.h"

namespace pipeplan {

// When the executor posts a receive.
enum class Posting {
  // When the message is needed. For the first step, in which a computation may load kernels or
  // free memory, and so wait for every transfer that its GPU has in flight.
  when_needed,
  // As soon as the message before has been taken. Computations wait for no other transfer.
  ahead
};

// Runs the programs under NCCL's rules at their strictest: messages have no tags, a send ends only
// once its receive is posted, and a collective needs all its members. No step can disable another,
// so if this run ends, a run with any timing does. Otherwise it says who waits for whom.
std::optional<std::string> find_deadlock(const Program& program, Posting posting);

}  // namespace pipeplan
