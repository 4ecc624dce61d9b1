#pragma once

#include <string>
#include <vector>

#include "core/profile.h"
#include "core/target.h"

// The partitioners that frameworks ship, with their quirks. Each returns `stages` + 1 bounds: stage
// s has the layers from bounds[s] up to bounds[s + 1], and may have none. A weight is a
// std::int64_t or a double, since the originals sum whole numbers exactly and others with rounding.
namespace pipeplan {

// DeepSpeed's `uniform`: equal counts, with the remainder on the earliest stages.
std::vector<int> uniform_bounds(int layers, int stages);

// DeepSpeed's `parameters` and `type:`. It aims at the least gap between the heaviest and the
// lightest stage, so it can miss the lightest bottleneck.
template <typename Weight>
std::vector<int> balanced_bounds(const std::vector<Weight>& weights, int stages);

// Nanotron's: a stage ends with the layer that takes the running cost over its share.
template <typename Weight>
std::vector<int> threshold_bounds(const std::vector<Weight>& costs, int stages);

// The split that "uniform", "parameters", "type:REGEX" or "threshold" gives.
std::vector<int> partition(const std::string& method, const Profile& profile, const Target& target,
                           int stages);

bool has_empty_stage(const std::vector<int>& split, int layers);

}  // namespace pipeplan
