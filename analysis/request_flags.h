#pragma once

#include "analysis/request.h"

namespace pipeplan {

// How to turn the command for one request into the command for another, with the same model.
FlagEdit flag_edit(const Request& from, const Request& to);

}  // namespace pipeplan
