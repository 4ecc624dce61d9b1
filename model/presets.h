#pragma once

#include <string>
#include <vector>

#include "core/answer.h"

namespace pipeplan {

std::vector<std::string> preset_names();
JsonView preset_config(const std::string& name);

// `model` is a preset's name, a config.json, or a folder that holds one.
ModelSource load_model(const std::string& model, const std::string& place);

}  // namespace pipeplan
