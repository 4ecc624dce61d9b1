#include "schedule/custom.h"

#include <optional>
#include <queue>

#include "schedule/looped.h"

namespace pipeplan {
namespace {

constexpr Duration unknown = Duration::max();

struct Rule {
  bool alternates =
      false;  // After an input gradient a forward comes first. Otherwise it never does.
  // A pass is started only if this share of it would be over before a more urgent one could be.
  double forward_share = 0;
  double weight_share = 0;
};

// Whenever a rank is free, it takes the most urgent pass that is ready.
class Greedy {
 public:
  Greedy(const std::vector<StageLoad>& stages, int microbatches, Rule rule)
      : stages_(stages), microbatches_(microbatches), rule_(rule), ranks_(stages.size()) {}

  Schedule run() {
    wakes_.emplace(Duration{}, 0);
    while (!wakes_.empty()) {
      const auto [now, index] = wakes_.top();
      wakes_.pop();
      if (now < ranks_[index].free_at) continue;
      if (const std::optional<Pass> pass = choose(index, now)) start(index, *pass, now);
    }
    Schedule schedule;
    for (Rank& rank : ranks_) schedule.by_rank.push_back(std::move(rank.order));
    return schedule;
  }

 private:
  struct Rank {
    std::vector<Action> order;
    std::vector<Duration> forward_ends;
    std::vector<Duration> gradient_ends;
    int weight_gradients = 0;
    bool owes_forward = false;
    Bytes held;
    Duration free_at{};
  };

  // A time is known as soon as the pass that it depends on has started.
  Duration forward_ready(int index) const {
    const std::size_t next = ranks_[index].forward_ends.size();
    if (std::cmp_equal(next, microbatches_)) return unknown;
    if (index == 0) return {};
    const std::vector<Duration>& ends = ranks_[index - 1].forward_ends;
    return next < ends.size() ? ends[next] + stages_[index - 1].delay : unknown;
  }

  Duration gradient_ready(int index) const {
    const std::size_t next = ranks_[index].gradient_ends.size();
    const bool is_last = index + 1 == std::ssize(ranks_);
    const std::vector<Duration>& ends =
        is_last ? ranks_[index].forward_ends : ranks_[index + 1].gradient_ends;
    if (next >= ends.size()) return unknown;
    return ends[next] + (is_last ? Duration{} : stages_[index].delay);
  }

  std::optional<Pass> choose(int index, Duration now) const {
    const Rank& rank = ranks_[index];
    const StageLoad& stage = stages_[index];
    const Duration forward_at = forward_ready(index);
    const Duration gradient_at = gradient_ready(index);
    const bool has_room = rank.held + stage.saved <= stage.room;
    const bool owes_weights = rank.weight_gradients < std::ssize(rank.gradient_ends);
    const auto fits_before = [&](Duration moment, Duration length, double share) {
      return moment - now >= from_seconds(to_seconds(length) * share);
    };

    const bool forward_is_first = rule_.alternates && rank.owes_forward;
    if (forward_at <= now &&
        (forward_is_first ||
         (gradient_at > now && fits_before(gradient_at, stage.forward, rule_.forward_share)))) {
      if (has_room) return Pass::forward;
      if (owes_weights) return Pass::weight_gradient;
    }
    if (gradient_at <= now) return Pass::input_gradient;
    const Duration next = std::min(has_room ? std::max(forward_at, now) : unknown, gradient_at);
    if (owes_weights && fits_before(next, stage.weight_gradient, rule_.weight_share)) {
      return Pass::weight_gradient;
    }
    return std::nullopt;
  }

  void start(int index, Pass pass, Duration now) {
    Rank& rank = ranks_[index];
    const StageLoad& stage = stages_[index];
    if (pass == Pass::forward) {
      rank.order.push_back({pass, index, static_cast<int>(rank.forward_ends.size())});
      rank.forward_ends.push_back(rank.free_at = now + stage.forward);
      rank.held += stage.saved;
      rank.owes_forward = false;
      if (index + 1 < std::ssize(ranks_)) wakes_.emplace(rank.free_at + stage.delay, index + 1);
    } else if (pass == Pass::input_gradient) {
      rank.order.push_back({pass, index, static_cast<int>(rank.gradient_ends.size())});
      rank.gradient_ends.push_back(rank.free_at = now + stage.input_gradient);
      rank.held -= stage.saved - stage.kept;
      rank.owes_forward = true;
      if (index > 0) wakes_.emplace(rank.free_at + stages_[index - 1].delay, index - 1);
    } else {
      rank.order.push_back({pass, index, rank.weight_gradients++});
      rank.free_at = now + stage.weight_gradient;
      rank.held -= stage.kept;
    }
    wakes_.emplace(rank.free_at, index);
  }

  using Wake = std::pair<Duration, int>;

  const std::vector<StageLoad>& stages_;
  int microbatches_;
  Rule rule_;
  std::vector<Rank> ranks_;
  std::priority_queue<Wake, std::vector<Wake>, std::greater<>> wakes_;
};

bool fits(const Schedule& schedule, const std::vector<StageLoad>& stages) {
  for (const std::vector<Action>& order : schedule.by_rank) {
    Bytes held;
    for (const Action& action : order) {
      const StageLoad& stage = stages[action.stage];
      if (action.pass == Pass::forward) held += stage.saved;
      if (action.pass == Pass::input_gradient) held -= stage.saved - stage.kept;
      if (action.pass == Pass::weight_gradient) held -= stage.kept;
      if (held > stage.room) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<Schedule> custom_orders(const std::vector<StageLoad>& stages, int microbatches) {
  std::vector<Schedule> orders;
  if (std::ranges::any_of(stages,
                          [](const StageLoad& stage) { return stage.saved > stage.room; })) {
    return orders;
  }
  const auto offer = [&](Schedule schedule) {
    if (std::ranges::count(orders, schedule.by_rank, &Schedule::by_rank) == 0 &&
        fits(schedule, stages)) {
      orders.push_back(std::move(schedule));
    }
  };
  const int ranks = static_cast<int>(stages.size());
  offer(zero_bubble_h1(ranks, microbatches));
  offer(zero_bubble_h2(ranks, microbatches));
  for (const bool alternates : {true, false}) {
    for (const double forward_share : {0.0, 0.5, 1.0}) {
      for (const double weight_share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
        offer(Greedy(stages, microbatches, {alternates, forward_share, weight_share}).run());
      }
    }
  }
  return orders;
}

}  // namespace pipeplan
