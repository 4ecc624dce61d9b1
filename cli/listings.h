#pragma once

#include <string>

namespace pipeplan {

std::string list_gpus();
std::string list_models();

}  // namespace pipeplan
