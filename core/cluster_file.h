#pragma once

#include "core/cluster_spec.h"
#include "core/json_view.h"

namespace pipeplan {

ClusterSpec read_cluster(const JsonView& file);

// In the form that `read_cluster` takes.
nlohmann::ordered_json cluster_json(const ClusterSpec& cluster);
std::string cluster_file_text(const ClusterSpec& cluster);

}  // namespace pipeplan
