#pragma once

#include <deque>
#include <optional>
#include <tuple>

#include "planner/bounds.h"
#include "simulator/engine.h"

namespace pipeplan {

// The best plan so far. Of two equally fast plans, the one with the lower preference wins.
struct Incumbent {
  std::optional<Plan> plan;
  Duration step = never;
  int preference = 0;

  bool can_lose_to(Duration bound, int other_preference) const {
    return bound < never && std::tie(bound, other_preference) < std::tie(step, preference);
  }
};

// Branch and bound over the cuts and memory choices of one layout, a placement at a time.
class CutSearch {
 public:
  CutSearch(const Problem& problem, const Layout& layout, int preference, StageTable& table,
            Budget& budget, Incumbent& incumbent);

  // Simulates at most `most_leaves` plans. False if it stopped with some left that could win.
  bool run(const Placement& placement, std::int64_t most_leaves);

 private:
  // The stages that are fixed so far, in one group's pipeline.
  struct Prefix {
    std::vector<StageTimes> times;
    Duration reduce{};  // The first stage's all-reduces.
  };

  struct Branch {
    Duration bound{};
    int end = 0;
    int choice = 0;

    auto operator<=>(const Branch&) const = default;
  };

  bool descend(int stage, int first);
  std::optional<int> first_choice_that_fits(int stage, int first, int end) const;
  void fix(int stage, int first, int end, int choice);
  Duration bound(int stage, int end) const;
  void simulate_leaf();

  const Problem& problem_;
  const Layout& layout_;
  int preference_;
  StageTable& table_;
  Budget& budget_;
  Incumbent& incumbent_;
  Program program_;                   // Lowered when the first leaf needs it.
  std::deque<SuffixTable> suffixes_;  // By group.

  const Placement* placement_ = nullptr;
  std::int64_t leaves_left_ = 0;
  Deployment deployment_;
  std::vector<std::vector<StageOptions>> options_;  // By group and stage.
  std::vector<Prefix> prefixes_;                    // By group.
  std::vector<int> ends_;
  std::vector<MemoryChoice> choices_;
};

}  // namespace pipeplan
