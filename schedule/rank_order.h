#pragma once

#include <deque>
#include <map>

#include "core/schedule.h"

namespace pipeplan {

// Writes one rank's order. Each stage takes its micro-batches in turn, so a generator only names
// the passes. Those beyond the last micro-batch are left out.
class RankOrder {
 public:
  explicit RankOrder(int microbatches) : microbatches_(microbatches) {}

  RankOrder& forward(int stage) { return add({Pass::forward, stage, forwards_[stage]++}); }
  RankOrder& backward(int stage) { return add({Pass::backward, stage, backwards_[stage]++}); }
  RankOrder& input_gradient(int stage) {
    owed_.push_back({Pass::weight_gradient, stage, backwards_[stage]});
    return add({Pass::input_gradient, stage, backwards_[stage]++});
  }

  // The oldest one that has been put off, of this stage or of any.
  RankOrder& weight_gradient(int stage) {
    return pay(std::ranges::find(owed_, stage, &Action::stage));
  }
  RankOrder& weight_gradient() { return pay(owed_.begin()); }
  int owed() const { return static_cast<int>(owed_.size()); }

  template <typename Round>
  void repeat(int times, const Round& round) {
    for (int i = 0; i < times; ++i) round();
  }

  // With whatever weight gradients are still owed.
  std::vector<Action> finish() {
    while (!owed_.empty()) weight_gradient();
    return std::move(actions_);
  }

 private:
  RankOrder& add(const Action& action) {
    if (action.microbatch < microbatches_) actions_.push_back(action);
    return *this;
  }

  RankOrder& pay(const std::deque<Action>::iterator& entry) {
    if (entry == owed_.end()) return *this;
    add(*entry);
    owed_.erase(entry);
    return *this;
  }

  int microbatches_;
  std::map<int, int> forwards_;
  std::map<int, int> backwards_;
  std::deque<Action> owed_;
  std::vector<Action> actions_;
};

}  // namespace pipeplan
