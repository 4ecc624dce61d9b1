#include "analysis/answer.h"
#include "analysis/finish.h"
#include "analysis/ties.h"
#include "core/quantity.h"
#include "frameworks/framework.h"
#include "model/presets.h"
#include "planner/pins.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

// Ctrl-C and --threads reach a search the same way as its reports come back.
TEST(SecondSearches, AreSupervisedAsTheFirstIs) {
  Request request{
      .model = load_model("llama-3-8b", "model"),
      .job = {.seq = 4096, .microbatches = 2, .lora_rank = 16},
      .cluster = {.gpus = "2xh100,2xa100-80g", .link = parse_bandwidth("12GB/s", "link")},
      .target = native_framework().target,
      .is_brief = true};
  request.pins.tensor = {2};
  const Plan plan = find_plan(request).outcome.plan;
  ASSERT_FALSE(plan.stages().front().sharding.chosen.empty());
  const Resolved resolved = resolve(request);
  const Problem problem(resolved.question);
  const Pins pins = checked_pins(problem, resolved.pins);

  int reports = 0;
  const Supervision counting{.report = [&](const SearchProgress&) { ++reports; }};
  optimum_of_any_listing(problem, pins, plan, default_budget / 100, counting);
  EXPECT_GT(std::exchange(reports, 0), 0);
  best_with_its_strategies(problem, pins, plan, default_budget / 100, counting);
  EXPECT_GT(reports, 0);
}

}  // namespace
}  // namespace pipeplan::testing
