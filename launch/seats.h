#pragma once

#include "core/answer.h"
#include "launch/supervisor.h"

namespace pipeplan {

// The cluster's nodes that a plan uses, in order. A job numbers them from 0.
std::vector<int> nodes_used(const Cluster& cluster, const Prediction& prediction);

// The ranks that this launcher starts. With `shares_gpu` they all use the node's first GPU.
std::vector<Member> members_of(const Meeting& meeting, const Cluster& cluster,
                               const Prediction& prediction, bool shares_gpu);

}  // namespace pipeplan
