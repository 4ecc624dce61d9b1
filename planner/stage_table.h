#pragma once

#include <map>
#include <vector>

#include "planner/layouts.h"

namespace pipeplan {

// A stage's cost without the breakdown by kind.
struct StageSummary {
  StageTiming timing;
  Bytes resident;
  Bytes saved;
  Bytes pass_peak;
  Bytes other_peak;  // Of the optimizer step and evaluation.
  Bytes loading;
  Bytes host;
  double slack = 0;

  explicit StageSummary(const StageCost& cost);

  // What the simulator's ledger will find.
  Bytes peak(int in_flight) const {
    const Bytes transient = std::max(saved * (in_flight - 1) + pass_peak, other_peak);
    return std::max(resident + transient + transient.scaled(slack), loading);
  }
};

// Every run of layers in one setting, worked out on demand.
class StageCosts {
 public:
  StageCosts(const Problem& problem, StageSetting setting, Budget& budget);

  const StageSummary& operator()(int first, int end) {
    if (by_first_[first].empty()) fill(first);
    return by_first_[first][end - first - 1];
  }

 private:
  void fill(int first);

  const Problem& problem_;
  StageSetting setting_;
  Budget& budget_;
  std::vector<std::vector<StageSummary>> by_first_;
};

// The ways in which one stage of a layout can run on one kind of GPU.
struct StageOptions {
  std::vector<StageCosts*> by_choice;
  Bytes limit;
  int in_flight = 1;

  bool fits(const StageSummary& stage) const { return stage.peak(in_flight) <= limit; }

  // Null if no choice fits.
  const StageSummary* fastest(int first, int end) const {
    for (StageCosts* costs : by_choice) {
      if (const StageSummary& stage = (*costs)(first, end); fits(stage)) return &stage;
    }
    return nullptr;
  }
};

class StageTable {
 public:
  StageTable(const Problem& problem, Budget& budget) : problem_(problem), budget_(budget) {}

  StageOptions options(const Layout& layout, int stage, int kind);

 private:
  const Problem& problem_;
  Budget& budget_;
  std::map<StageSetting, StageCosts> by_setting_;
};

}  // namespace pipeplan
