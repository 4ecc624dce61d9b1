#pragma once

#include <string>
#include <string_view>

#include "core/schedule.h"

// PyTorch's notation: a row for each rank, and cells such as 2F0, for stage 2's forward of
// micro-batch 0. B is a whole backward, and I and W are its two parts.
namespace pipeplan {

// Idle slots and communication are skipped. Refuses an order that `find_fault` does.
Schedule parse_order(std::string_view csv, const std::string& file);

std::string order_csv(const Schedule& schedule);
std::string cell_of(const Action& action);

}  // namespace pipeplan
