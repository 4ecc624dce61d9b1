#include "schedule/checker.h"
#include "schedule/custom.h"
#include "schedule/generators.h"
#include "schedule/looped.h"
#include "schedule/lowering.h"
#include "schedule/order_file.h"
#include "schedule/v_shaped.h"
#include "simulator/engine.h"
#include "tests/support.h"

// Orders with several stages a rank or split backwards, against PyTorch, Megatron-LM and the
// zero-bubble authors' programs.
namespace pipeplan::testing {
namespace {

std::vector<Record> table(const std::string& name) {
  return reference_table("planning/schedules/" + name);
}

Schedule stored_order(const std::string& name) {
  return parse_order(read_text_file(reference_path("planning/schedules/" + name)), name);
}

int number(const Record& row, const std::string& column) { return std::stoi(row.at(column)); }

Trace replay(const Schedule& schedule, const std::vector<StageLoad>& loads) {
  const Program program = lower(schedule, Transfer::delay);
  Pipeline pipeline{.program = &program};
  for (const StageLoad& load : loads) {
    pipeline.stages.push_back({.forward = load.forward,
                               .backward = load.input_gradient + load.weight_gradient,
                               .weight_gradient = load.weight_gradient});
    pipeline.links.push_back({{1}, load.delay});
  }
  return simulate({.pipelines = {pipeline}});
}

std::vector<StageLoad> loads_of(const Record& row) {
  const auto time = [&](const char* column) { return Duration{number(row, column)}; };
  const auto size = [&](const char* column) {
    return Bytes{row.at(column).empty() ? 0 : std::abs(std::stoll(row.at(column)))};
  };
  return {static_cast<std::size_t>(number(row, "p")) * number(row, "chunks_per_rank"),
          {time("t_f"), time("t_b"), time("t_w"), time("t_comm"), size("mem_f"), size("mem_w"),
           size("mem_limit")}};
}

Bytes peak_of(const std::vector<Action>& order, const StageLoad& load) {
  std::array<std::int64_t, 4> count{};
  Bytes peak;
  for (const Action& action : order) {
    ++count.at(static_cast<std::size_t>(action.pass));
    peak = std::max(peak, load.saved * (count[0] - count[2]) + load.kept * (count[2] - count[3]));
  }
  return peak;
}

TEST(PublishedOrders, GeneratorsEqualPyTorchsAndMegatrons) {
  SKIP_WITHOUT_REFERENCE();
  using Generator = Schedule (*)(int, int, int);
  const std::map<std::string, Generator> generators{
      {"Interleaved1F1B", interleaved_1f1b},
      {"Interleaved", interleaved_1f1b},
      {"LoopedBFS", looped_breadth_first},
      {"InterleavedZeroBubble", interleaved_zero_bubble},
      {"ZBVZeroBubble", [](int ranks, int, int count) { return zero_bubble_v(ranks, count); }},
      {"DualPipeV", [](int ranks, int, int count) { return dual_pipe_v(ranks, count); }}};
  int compared = 0;
  for (const Record& row : table("orders.csv")) {
    if (!generators.contains(row.at("schedule")) || row.at("status") != "ok") continue;
    const int ranks = number(row, "ranks");
    const int chunks = number(row, "stages_per_rank");
    const Schedule own =
        generators.at(row.at("schedule"))(ranks, chunks, number(row, "microbatches"));
    EXPECT_EQ(order_csv(own), order_csv(stored_order("orders/" + row.at("file"))))
        << row.at("file");
    if (row.at("kind") != "compute") continue;
    const std::vector<StageLoad> units(static_cast<std::size_t>(ranks) * chunks,
                                       {Duration{1}, Duration{1}, Duration{1}});
    EXPECT_EQ(replay(own, units).step.count(), number(row, "unit_makespan")) << row.at("file");
    ++compared;
  }
  EXPECT_EQ(compared, 40);
}

TEST(PublishedOrders, PyTorchsMisnumberedTableIsRefused) {
  SKIP_WITHOUT_REFERENCE();
  EXPECT_TRUE(contains(refusal([] { stored_order("orders/pytorch_1F1B_p4_m8.display.csv"); }),
                       "0F8 is missing"));
}

TEST(PublishedOrders, ZeroBubbleOrdersReplayExactly) {
  SKIP_WITHOUT_REFERENCE();
  int compared = 0;
  for (const Record& row : table("zero_bubble.csv")) {
    if (row.at("order_file").empty()) continue;
    EXPECT_EQ(replay(stored_order(row.at("order_file")), loads_of(row)).step.count(),
              number(row, "replay_makespan"))
        << row.at("order_file");
    ++compared;
  }
  EXPECT_EQ(compared, 63);
}

// For H2 the authors give the longest span of one rank's passes.
TEST(PublishedOrders, H1AndH2CostWhatTheirAuthorsSay) {
  SKIP_WITHOUT_REFERENCE();
  int compared = 0;
  for (const Record& row : table("zero_bubble.csv")) {
    if (!row.at("scheduler").starts_with("ZB-H")) continue;
    const auto generate = row.at("scheduler") == "ZB-H1" ? zero_bubble_h1 : zero_bubble_h2;
    const Trace trace = replay(generate(number(row, "p"), number(row, "m")), loads_of(row));
    Duration longest{};
    for (std::vector<Span> spans : trace.by_rank) {
      std::erase_if(spans,
                    [](const Span& span) { return span.instruction.step > Step::weight_gradient; });
      longest = std::max(longest, spans.back().end - spans.front().start);
    }
    EXPECT_EQ((generate == zero_bubble_h1 ? trace.step : longest).count(),
              number(row, "upstream_cost"))
        << row.at("scheduler") << " " << row.at("model") << " " << row.at("m");
    ++compared;
  }
  EXPECT_EQ(compared, 42);
}

TEST(PublishedOrders, CustomIsNeverSlowerThanZb1pOrZb2pInTheSameMemory) {
  SKIP_WITHOUT_REFERENCE();
  int compared = 0;
  for (const Record& row : table("zero_bubble.csv")) {
    if (row.at("scheduler") != "ZB-1p" && row.at("scheduler") != "ZB-2p") continue;
    const std::vector<StageLoad> loads = loads_of(row);
    Duration best = Duration::max();
    for (const Schedule& order : custom_orders(loads, number(row, "m"))) {
      best = std::min(best, replay(order, loads).step);
    }
    EXPECT_LE(best.count(), number(row, "replay_makespan")) << row.at("order_file");
    ++compared;
  }
  EXPECT_EQ(compared, 32);
}

TEST(CustomOrders, AreWholeAndStayWithinEachRanksOwnRoom) {
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    std::vector<StageLoad> loads(dice.roll(1, 6));
    for (StageLoad& load : loads) {
      const auto time = [&] { return Duration{dice.roll(0, 30)}; };
      load = {time(), time(), time(), time(), {10}, {dice.roll(0, 10)}, {dice.roll(10, 80)}};
    }
    const int microbatches = dice.roll(1, 12);
    const std::vector<Schedule> orders = custom_orders(loads, microbatches);
    ASSERT_FALSE(orders.empty()) << seed;
    for (const Schedule& order : orders) {
      ASSERT_EQ(find_fault(order), std::nullopt) << seed;
      for (std::size_t rank = 0; rank < loads.size(); ++rank) {
        ASSERT_EQ(order.by_rank[rank].size(), 3 * microbatches) << seed;
        ASSERT_LE(peak_of(order.by_rank[rank], loads[rank]).count, loads[rank].room.count) << seed;
      }
    }
    loads.back().room = {9};
    EXPECT_TRUE(custom_orders(loads, microbatches).empty());
  }
}

TEST(AnyOrder, MayTakeMicrobatchesOutOfTurn) {
  const StageLoad load{Duration{1}, Duration{10}, Duration{}, Duration{100}};
  const Schedule order = parse_order("0F0,0F1,0B0,0B1\n1F1,1F0,1B1,1B0\n", "order.csv");
  EXPECT_EQ(replay(order, {load, load}).step.count(), 2 + 100 + 2 + 20 + 100 + 20);
}

}  // namespace
}  // namespace pipeplan::testing
