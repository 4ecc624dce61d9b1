#pragma once

#include <string>

#include "core/answer.h"

namespace pipeplan {

// Each stage's GPUs, layers and memory. A long table is shortened unless it `shows_all`.
std::string stage_table(const Answer& answer, bool shows_all);

std::string layer_list(const Answer& answer);

}  // namespace pipeplan
