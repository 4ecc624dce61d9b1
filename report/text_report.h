#pragma once

#include <string>

#include "core/answer.h"

namespace pipeplan {

// The answer for a terminal, verdict first. `lists_layers` adds every layer and every stage.
std::string text_report(const Answer& answer, bool lists_layers);

}  // namespace pipeplan
