#pragma once

#include <optional>
#include <string>

#include "core/schedule.h"

namespace pipeplan {

// Why this is no training step: a pass is missing or comes twice, a stage is on two ranks, or the
// ranks wait for each other. Sends are taken never to block; deadlock.h has NCCL's stricter rules.
std::optional<std::string> find_fault(const Schedule& schedule);

// The rank of each stage.
std::vector<int> ranks_of_stages(const Schedule& schedule);

}  // namespace pipeplan
