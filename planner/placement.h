#pragma once

#include <vector>

#include "planner/problem.h"

namespace pipeplan {

// A GPU for each replica of each stage. Replicas on like GPUs and like links form a group.
class Placement {
 public:
  struct Group {
    std::vector<int> kinds;   // By stage.
    std::vector<Link> links;  // From each stage to the next.
    Link tied_link;

    auto operator<=>(const Group&) const = default;
  };

  // `order` has all replicas of the first stage, then those of the second, and so on.
  Placement(const Problem& problem, std::vector<int> order, int stages);

  int replicas() const { return replicas_; }
  const std::vector<Group>& groups() const { return groups_; }
  int group_of(int replica) const { return group_of_[replica]; }
  const std::vector<Link>& rings() const { return rings_; }

  // The host memory that each GPU can have, on the most crowded node.
  Bytes host_share() const { return host_share_; }

  // By default each stage is on the rank of its own number.
  Plan plan(ScheduleKind schedule, int microbatches, const std::vector<int>& split,
            const std::vector<MemoryChoice>& choices, const std::vector<int>& rank_of = {}) const;

 private:
  std::vector<int> order_;
  int layers_;
  int stages_;
  int replicas_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;  // By replica.
  std::vector<Link> rings_;    // By stage.
  Bytes host_share_;
};

}  // namespace pipeplan
