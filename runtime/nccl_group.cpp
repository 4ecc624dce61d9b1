#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "runtime/groups.h"

namespace pipeplan {

Group make_nccl_group(const Store& store, int rank, int size, Traffic traffic) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = group_timeout;
  if (traffic != Traffic::gradients) options->config.maxCTAs = traffic == Traffic::signals ? 1 : 4;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
}

}  // namespace pipeplan
