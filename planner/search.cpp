#include "planner/search.h"

#include <limits>
#include <queue>

#include "planner/cut_search.h"
#include "planner/orders.h"

namespace pipeplan {
namespace {

struct Candidate {
  Duration bound{};
  int layout = 0;  // Also its preference.
  bool is_careful = false;

  auto operator<=>(const Candidate&) const = default;
};

class Search {
 public:
  Search(const Problem& problem, const Pins& pins, std::int64_t work)
      : problem_(problem),
        layouts_(list_layouts(problem, pins)),
        orders_(problem, pins),
        budget_(work),
        table_(problem, budget_),
        bounds_(problem) {
    std::ranges::stable_sort(layouts_, {}, &Layout::gpus);
  }

  SearchResult run() {
    Duration lowest_open = never;
    for (const Candidate& candidate : sample_each_layout()) {
      if (can_win(candidate) && !exhaust(candidate.layout) && can_win(candidate)) {
        lowest_open = std::min(lowest_open, candidate.bound);
      }
    }
    if (!incumbent_.plan) {
      if (lowest_open == never) return {Status::infeasible};
      return {Status::unknown, std::nullopt, lowest_open};
    }
    return {lowest_open >= incumbent_.step ? Status::optimal : Status::feasible, incumbent_.plan,
            std::min(lowest_open, incumbent_.step)};
  }

 private:
  bool can_win(const Candidate& candidate) const {
    return incumbent_.can_lose_to(candidate.bound, candidate.layout);
  }

  bool can_open(int layout) const { return !budget_.is_spent() && layouts_[layout].is_simulable(); }

  CutSearch cut_search(int layout) {
    return {problem_, layouts_[layout], layout, table_, budget_, incumbent_};
  }

  // Tries a few plans of each layout that could win, best bound first, so that the proof starts
  // from a good plan. Returns those layouts in that order.
  std::vector<Candidate> sample_each_layout() {
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    for (int i = 0; i < std::ssize(layouts_); ++i) queue.push({bounds_.quick(layouts_[i]), i});
    std::vector<Candidate> open;
    while (!queue.empty() && can_win(queue.top())) {
      const Candidate candidate = queue.top();
      queue.pop();
      if (!candidate.is_careful && can_open(candidate.layout)) {
        const Duration bound =
            bounds_.careful(layouts_[candidate.layout], table_, budget_, incumbent_.step);
        queue.push({std::max(candidate.bound, bound), candidate.layout, true});
      } else {
        sample(candidate.layout);
        open.push_back(candidate);
      }
    }
    return open;
  }

  void sample(int index) {
    if (!can_open(index)) return;
    constexpr int leaves_per_order = 8;
    const Layout& layout = layouts_[index];
    CutSearch cuts = cut_search(index);
    for (const std::vector<int>& order : orders_.likely(layout.stages, layout.replicas)) {
      cuts.run(Placement(problem_, order, layout.stages), leaves_per_order);
    }
  }

  // True if no plan of the layout is left that could win.
  bool exhaust(int index) {
    if (!can_open(index)) return false;
    const Layout& layout = layouts_[index];
    CutSearch cuts = cut_search(index);
    bool is_complete = true;
    const auto visit = [&](const std::vector<int>& order) {
      is_complete &= cuts.run(Placement(problem_, order, layout.stages),
                              std::numeric_limits<std::int64_t>::max());
    };
    return orders_.for_each(layout.stages, layout.replicas, budget_, visit) && is_complete;
  }

  const Problem& problem_;
  std::vector<Layout> layouts_;
  Orders orders_;
  Budget budget_;
  StageTable table_;
  LayoutBounds bounds_;
  Incumbent incumbent_;
};

}  // namespace

SearchResult search(const Problem& problem, const Pins& pins, std::int64_t work) {
  return Search(problem, pins, work).run();
}

}  // namespace pipeplan
