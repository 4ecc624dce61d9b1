#pragma once

#include <vector>

#include "analysis/trials.h"

namespace pipeplan {

// For a problem that does not fit as it was asked: the smallest change of each kind that does, each
// planned and simulated. Changes that leave the training as it is come first.
std::vector<Option> find_remedies(const Problem& problem, const Trials& trials);

}  // namespace pipeplan
