#include "planner/search.h"

#include <fmt/core.h>

#include "model/presets.h"
#include "planner/bounds.h"
#include "planner/pins.h"
#include "planner/predict.h"
#include "tests/planner/every_plan.h"
#include "tests/support.h"

// The search's bounds and symmetries, against simulating every plan, on targets with all effects.
namespace pipeplan::testing {
namespace {

using std::chrono::microseconds;

Target random_target(Dice& dice) {
  return {.recomputes_per_stage = dice.one_in(2),
          .transfer = dice.pick({Transfer::delay, Transfer::overlapped, Transfer::blocking}),
          .steps_optimizer = true,
          .counts_working_memory = true,
          .input_copies = dice.roll(1, 2),
          .receive_buffers = 1,
          .reduce_bucket = {dice.roll(0, 200)},
          .context = {20},
          .communicator = {10},
          .resident_slack = 0.01,
          .transient_slack = 0.15};
}

Cluster random_cluster(Dice& dice, const std::vector<std::string>& types, Bytes usual,
                       double rate) {
  Cluster cluster{.network = {{rate * dice.pick({0.2, 2.0})}, microseconds(dice.roll(0, 9))}};
  const int count = dice.roll(2, 4);
  for (int i = 0; i < count; ++i) {
    if (i == 0 || dice.one_in(3)) {
      cluster.nodes.push_back({.link = {{rate * dice.pick({1, 1, 5})}, microseconds(2)},
                               .host_link = {rate},
                               .host_memory = usual.scaled(dice.pick({0.5, 4.0})),
                               .nics = dice.pick({1, 1, 2})});
    }
    cluster.gpus.push_back({types[dice.roll(0, 1)],
                            usual.scaled(dice.pick({1.0, 1.0, 1.6})),
                            {},
                            static_cast<int>(cluster.nodes.size()) - 1});
  }
  // Measured times need not be smooth, nor agree with the link's two constants.
  for (Link* link : {&cluster.network, &cluster.nodes.front().link}) {
    if (!dice.one_in(3)) continue;
    for (std::vector<SizedTime>* points : {&link->measured.send, &link->measured.all_reduce}) {
      for (const Bytes size : {usual.scaled(0.03), usual.scaled(0.1), usual}) {
        points->push_back({size, size / Bandwidth{rate * dice.pick({0.3, 1.0, 20.0})}});
      }
    }
  }
  return cluster;
}

Question random_table(Dice& dice) {
  std::string table =
      "name,gpu,forward_s,backward_s,optimizer_s,parameters,static_bytes,saved_bytes,checkpoint_"
      "bytes,working_bytes,output_bytes\n";
  const int layers = dice.roll(2, 6);
  for (int i = 0; i < 2 * layers; ++i) {
    table += fmt::format("l{},{},", i / 2, i % 2 == 0 ? "a" : "b");
    for (const int most : {60, 120, 20}) table += fmt::format("{}us,", dice.roll(1, most));
    for (const auto& [least, most] : {std::pair{0, 40}, {0, 60}, {10, 90}, {0, 10}, {0, 30}}) {
      table += fmt::format("{},", dice.roll(least, most));
    }
    table += fmt::format("{}\n", dice.roll(0, 25));
  }
  return {
      .model = {.table = parse_layer_table(table, "t")},
      .job = {.global_batch = dice.pick({1, 2, 4, 6, 12})},
      .cluster = random_cluster(dice, {"a", "b"}, {std::int64_t{layers} * dice.roll(40, 110)}, 1e6),
      .target = random_target(dice)};
}

// Tied weights, or blocks to swap.
Question random_model(Dice& dice) {
  const bool is_video = dice.one_in(2);
  Question question{
      .job = {.global_batch = dice.pick({2, 4, 6})},
      .cluster = random_cluster(dice, {"rtx3060", "rtx4090"}, mebibytes(dice.roll(250, 900)), 5e9),
      .target = random_target(dice)};
  if (is_video) {
    question.model.config = JsonView::parse(R"({"_class_name": "WanModel", "num_layers": 5})", "c");
    question.job.resolution = {256, 256};
    question.job.lora = Lora{8};
    question.target.swaps_blocks = true;
  } else {
    question.model.config =
        JsonView::parse(R"({"model_type": "gpt2", "n_layer": 4, "vocab_size": 8000})", "c");
    question.job.seq = 1024;
  }
  return question;
}

std::vector<std::vector<MemoryChoice>> every_choice(const Problem& problem, int stages) {
  std::vector<std::vector<MemoryChoice>> all;
  const int full = (1 << stages) - 1;
  for (int mask = 0; mask <= full; ++mask) {
    if (!problem.target().recomputes_per_stage && mask != 0 && mask != full) continue;
    for (int swapped = 0; swapped <= (stages == 1 ? most_swapped_blocks(problem) : 0); ++swapped) {
      std::vector<MemoryChoice>& choices = all.emplace_back();
      for (int s = 0; s < stages; ++s) {
        choices.push_back({(mask >> s & 1) != 0 ? Recompute::full : Recompute::none, swapped});
      }
    }
  }
  return all;
}

Duration brute_force(const Problem& problem, int stages, int replicas) {
  Duration best = never;
  for_each_order(problem.gpu_count(), stages * replicas, [&](const std::vector<int>& order) {
    const Placement placement(problem, order, stages);
    for_each_split(problem.layer_count(), stages, [&](const std::vector<int>& split) {
      for (const std::vector<MemoryChoice>& choices : every_choice(problem, stages)) {
        for (const ScheduleKind kind : {ScheduleKind::one_f_one_b, ScheduleKind::gpipe}) {
          const Plan plan =
              placement.plan(kind, problem.question.job.microbatches() / replicas, split, choices);
          const Prediction prediction = predict(problem, plan).prediction;
          if (prediction.fits()) best = std::min(best, prediction.step);
        }
      }
    });
  });
  return best;
}

void expect_optimum(const Problem& problem, const Pins& pins, Duration expected) {
  const SearchResult result = search(problem, pins);
  ASSERT_EQ(result.status, expected == never ? Status::infeasible : Status::optimal);
  if (result.best) {
    const Prediction prediction = predict(problem, *result.best).prediction;
    ASSERT_TRUE(prediction.fits());
    ASSERT_EQ(prediction.step, expected);
  }
  // However early it stops, its bound holds and its status is honest.
  for (const int work : {1, 1000, 3000, 10000}) {
    const SearchResult hasty = search(problem, pins, work);
    ASSERT_LE(hasty.lower_bound.value_or(never), expected);
    if (hasty.status == Status::optimal) {
      ASSERT_EQ(hasty.lower_bound, expected);
    }
  }
}

void check_seeds(int cases, Question (*make)(Dice&)) {
  std::map<std::string, int> seen;
  for (int seed = 0; seed < cases && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Problem problem(make(dice));
    Duration best = never;
    for (int stages = 1; stages <= std::min(problem.gpu_count(), problem.layer_count()); ++stages) {
      for (int replicas = 1; stages * replicas <= problem.gpu_count(); ++replicas) {
        if (problem.question.job.microbatches() % replicas != 0) continue;
        const Duration expected = brute_force(problem, stages, replicas);
        expect_optimum(problem, {.stages = stages, .replicas = replicas}, expected);
        best = std::min(best, expected);
        ++seen[expected == never ? "infeasible" : (replicas > 1 ? "replicas" : "one replica")];
      }
    }
    expect_optimum(problem, {}, best);
  }
  for (const char* kind : {"infeasible", "replicas", "one replica"}) {
    EXPECT_GT(seen[kind], cases / 5) << kind;
  }
}

TEST(Search, EqualsBruteForceOnTables) { check_seeds(300, random_table); }
TEST(Search, EqualsBruteForceOnModels) { check_seeds(60, random_model); }

TEST(Search, KeepsTheListedOrderAndFewerGpusWhenNothingIsGained) {
  const auto plan_for = [](const char* table, int microbatches) {
    Question question{.model = {.table = parse_layer_table(table, "t")},
                      .job = {.global_batch = microbatches}};
    question.cluster = {.nodes = {{.link = {{1e9}}, .host_link = {1e9}}},
                        .gpus = {{"a", {100}}, {"b", {200}}}};
    return search(Problem(question), {.replicas = 1}).best.value_or(Plan{});
  };
  const char* table = "name,forward_s,backward_s\nx,1,2\ny,1,2\n";
  EXPECT_EQ(flags_of(plan_for(table, 4)), "--split 1 --schedule 1f1b --recompute none");
  EXPECT_EQ(flags_of(plan_for(table, 1)), "--pp 1 --recompute none");
}

}  // namespace
}  // namespace pipeplan::testing
