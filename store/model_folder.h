#pragma once

#include <filesystem>

#include "launch/assignment.h"
#include "launch/messages.h"

namespace pipeplan {

// Turns the stages' files in `folder` into what transformers, diffusers or PEFT loads.
void finish_model_folder(const std::filesystem::path& folder,
                         const std::vector<std::filesystem::path>& parts,
                         const Assignment& assignment, const TrainingOptions& options);

}  // namespace pipeplan
