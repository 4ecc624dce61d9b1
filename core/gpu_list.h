#pragma once

#include <optional>
#include <string_view>

#include "core/cluster_spec.h"

namespace pipeplan {

// Reads "rtx4080,2xrtx3090:20GiB" and fills nodes with the GPUs in that order. Without
// `gpus_per_node`, a node takes as many as the usual server for its first card.
ClusterSpec parse_gpu_list(std::string_view list, std::optional<int> gpus_per_node,
                           const std::string& place);

}  // namespace pipeplan
