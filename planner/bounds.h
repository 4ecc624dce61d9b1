#pragma once

#include <vector>

#include "planner/placement.h"
#include "planner/stage_table.h"

// Lower bounds on the step time. They order and prune the search; only the simulator scores a plan.
namespace pipeplan {

inline constexpr Duration never = Duration::max() / 2;

// What the stages from some point on must at least take.
struct Suffix {
  Duration span = never;    // From their first forward to their last backward.
  Duration trip = never;    // For one micro-batch to pass through and return.
  Duration update = never;  // Their longest optimizer step.

  bool is_possible() const { return span < never; }
};

// A stage's passes, and its transfers to and from the next stage.
struct StageTimes {
  Duration forward{};
  Duration backward{};
  Duration optimizer{};
  Duration send{};
  Duration receive{};

  Duration round() const { return forward + backward + send + receive; }
};

// `link` is null for the last stage.
StageTimes times_of(const StageTiming& timing, const Link* link);

// The suffix that starts one stage earlier.
Suffix prepend(const Layout& layout, Transfer transfer, int stage, const StageTimes& times,
               const Suffix& rest);

// The least suffix of one pipeline, for each stage and each layer that it could start at.
class SuffixTable {
 public:
  SuffixTable(const Problem& problem, const Layout& layout, StageTable& table, Budget& budget);

  // A kind of `any_kind` stands for whichever suits the layers best.
  static constexpr int any_kind = -1;

  // Returns a bound on the step. Stages that cannot end a step within `cutoff` count as impossible,
  // so it must not rise between calls. The stages that the last call had alike are kept.
  Duration solve(const Placement::Group& group, const Link& first_ring, Duration cutoff);

  const Suffix& at(int stage, int first_layer) const { return suffixes_[stage][first_layer]; }

 private:
  void solve_stage(int stage, const Link& first_ring, Duration cutoff);
  const std::vector<StageOptions>& options_for(int stage);

  const Problem& problem_;
  const Layout& layout_;
  StageTable& table_;
  Budget& budget_;
  Placement::Group solved_;
  std::map<std::pair<int, int>, std::vector<StageOptions>> options_;  // By stage and kind.
  std::vector<std::vector<Suffix>> suffixes_;
};

// Bounds that hold for every placement of a layout.
class LayoutBounds {
 public:
  explicit LayoutBounds(const Problem& problem);

  // From the total work and the total memory.
  Duration quick(const Layout& layout) const;

  // From a pipeline that has the best GPU and the best link everywhere.
  Duration careful(const Layout& layout, StageTable& table, Budget& budget, Duration cutoff) const;

 private:
  const Problem& problem_;
  Duration least_work_{};            // For one micro-batch, with each layer on its best GPU.
  std::vector<double> total_speed_;  // Of the n fastest GPUs, against that.
  std::vector<double> total_room_;   // Of the n largest.
  Bytes least_resident_;
  Link best_link_;
  Link best_ring_;
};

}  // namespace pipeplan
