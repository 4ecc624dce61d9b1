#pragma once

#include <optional>

#include "core/cluster_spec.h"
#include "probe/capture.h"

namespace pipeplan {

// What one run of nccl-tests says about the link that limited it.
struct NcclRun {
  int ranks = 0;
  std::vector<NodeSpec> nodes;  // Empty if the capture lacks its device list.
  bool is_point_to_point = false;
  LinkSpec link;  // The latency is absent if no message was small.
};

// Absent if the capture has no table of timings.
std::optional<NcclRun> read_nccl_run(const Capture& capture);

}  // namespace pipeplan
