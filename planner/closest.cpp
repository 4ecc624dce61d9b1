#include <limits>

#include "planner/orders.h"
#include "planner/placement.h"
#include "planner/search.h"
#include "planner/stage_table.h"

namespace pipeplan {
namespace {

constexpr Bytes unreached{std::numeric_limits<std::int64_t>::max()};

// The best way on from some stage and layer.
struct Way {
  Bytes excess = unreached;  // Of its fullest GPU or host.
  int end = 0;
  int choice = 0;
};

class ClosestSearch {
 public:
  ClosestSearch(const Problem& problem, std::int64_t work)
      : problem_(problem), budget_(work), table_(problem, budget_) {}

  Plan run(const Pins& pins) {
    // More stages nearly always need less memory, and fewer replicas never get worse GPUs.
    std::vector<Layout> layouts = list_layouts(problem_, pins);
    std::erase_if(layouts, std::not_fn(&Layout::is_simulable));
    std::ranges::stable_sort(layouts, std::greater{}, &Layout::stages);
    const Orders orders(problem_, pins);
    for (const Layout& layout : layouts) {
      for (const std::vector<int>& order : orders.likely(layout.stages, layout.replicas)) {
        consider(layout, order);
      }
      if (budget_.is_spent()) return best_;
    }
    for (const Layout& layout : layouts) {
      if (budget_.is_spent()) break;
      orders.for_each(layout.stages, layout.replicas, budget_,
                      [&](const std::vector<int>& order) { consider(layout, order); });
    }
    return best_;
  }

 private:
  // Host memory counts only once it runs out, so that it does not hide how full the GPUs are.
  Way leanest(const std::vector<StageOptions>& replicas, Bytes host_share, int first, int end) {
    Way way{.end = end};
    for (int choice = 0; choice < std::ssize(replicas.front().by_choice); ++choice) {
      Bytes excess{std::numeric_limits<std::int64_t>::min()};
      bool fills_host = false;
      for (const StageOptions& options : replicas) {
        const StageSummary& stage = (*options.by_choice[choice])(first, end);
        excess = std::max(excess, stage.peak(options.in_flight) - options.limit);
        fills_host = stage.host > host_share;
        if (fills_host) excess = std::max(excess, stage.host - host_share);
      }
      budget_.spend(std::ssize(replicas));
      if (fills_host && choice > 0) break;
      if (excess < way.excess) way = {excess, end, choice};
    }
    return way;
  }

  void consider(const Layout& layout, const std::vector<int>& order) {
    const Placement placement(problem_, order, layout.stages);
    budget_.spend(8 * std::int64_t{layout.gpus()} + std::int64_t{layout.stages} * layout.layers);
    std::vector<std::vector<Way>> ways(layout.stages + 1, std::vector<Way>(layout.layers + 1));
    ways[layout.stages][layout.layers].excess = Bytes{std::numeric_limits<std::int64_t>::min()};
    for (int stage = layout.stages - 1; stage >= 0; --stage) {
      std::vector<StageOptions> replicas;
      for (const Placement::Group& group : placement.groups()) {
        replicas.push_back(table_.options(layout, stage, group.kinds[stage]));
      }
      for (int end = layout.earliest_start(stage + 1); end <= layout.latest_start(stage + 1);
           ++end) {
        const Bytes rest = ways[stage + 1][end].excess;
        const int latest =
            rest < least_excess_ ? std::min(end - 1, layout.latest_start(stage)) : -1;
        for (int first = layout.earliest_start(stage); first <= latest; ++first) {
          Way way = leanest(replicas, placement.host_share(), first, end);
          way.excess = std::max(way.excess, rest);
          if (way.excess < ways[stage][first].excess) ways[stage][first] = way;
        }
      }
    }
    if (ways[0][0].excess < least_excess_) keep(layout, placement, ways);
  }

  void keep(const Layout& layout, const Placement& placement,
            const std::vector<std::vector<Way>>& ways) {
    std::vector<int> split;
    std::vector<MemoryChoice> choices;
    for (int stage = 0, first = 0; stage < layout.stages; ++stage) {
      const Way& way = ways[stage][first];
      if (stage > 0) split.push_back(first);
      choices.push_back(layout.choices_of(stage)[way.choice]);
      first = way.end;
    }
    least_excess_ = ways[0][0].excess;
    best_ = placement.plan(layout.schedule, layout.microbatches, split, choices);
  }

  const Problem& problem_;
  Budget budget_;
  StageTable table_;
  Bytes least_excess_ = unreached;
  Plan best_;
};

}  // namespace

Plan closest_plan(const Problem& problem, const Pins& pins, std::int64_t work) {
  return ClosestSearch(problem, work).run(pins);
}

}  // namespace pipeplan
