#include "core/text.h"
#include "tests/runs/table.h"

namespace pipeplan::testing {
namespace {

PredictedRun one(const Record& changes) {
  RunBatch batch = predicted({row_with(changes)});
  if (batch.runs.empty()) throw std::runtime_error(batch.unpredicted.at(0).error);
  return batch.runs.front();
}

double allocated(const Record& changes) {
  return one(changes).forecast.peaks.at(Counter::allocated).real();
}

TEST(Rows, NoMeasuredColumnChangesAPrediction) {
  const Forecast bare = one({}).forecast;
  for (const Record& measured : std::vector<Record>{{{"step_s", "100"}, {"mem_gib", "3"}},
                                                    {{"status", "oom"}, {"flags", "offload"}},
                                                    {{"tokens_per_s", "7"}, {"mfu", "0.01"}},
                                                    {{"step_s", "soon"}, {"id", "other"}}}) {
    const Forecast guess = one(measured).forecast;
    EXPECT_EQ(guess.step, bare.step);
    EXPECT_EQ(guess.peaks, bare.peaks);
  }
}

TEST(Rows, AStatedDefaultIsTheOneThatWasUsed) {
  const Forecast bare = one({{"gpus", "8"}, {"tp", "2"}}).forecast;
  const Record defaults{{"ffn", "5632"},        {"heads", "16"},    {"kv_heads", "16"},
                        {"vocab", "32000"},     {"gated_mlp", "1"}, {"tied_embeddings", "0"},
                        {"gpus_per_node", "8"}, {"zero", "0"},      {"sequence_parallel", "0"},
                        {"attention", "flash"}};
  Record spelled = defaults;
  spelled.insert({{"gpus", "8"}, {"tp", "2"}, {"dp", "4"}, {"global_batch", "32"}});
  for (const auto& [column, cell] : defaults) {
    EXPECT_TRUE(contains(join(bare.assumptions), join({column, cell}, " ")));
  }
  EXPECT_EQ(one(spelled).forecast.step, bare.step);
  EXPECT_EQ(one(spelled).forecast.peaks, bare.peaks);
}

TEST(Rows, AnUnknownFrameworkIsTakenForMegatronWithAWiderRange) {
  const Forecast known = one({{"gpu", "B200"}}).forecast;
  const Forecast unknown = one({{"gpu", "B200"}, {"framework", "our own"}}).forecast;
  EXPECT_TRUE(contains(join(unknown.assumptions), "framework megatron-lm"));
  EXPECT_EQ(unknown.step, known.step);
  EXPECT_EQ(unknown.peaks, known.peaks);
  EXPECT_GT(unknown.confidence.range.step.value(), known.confidence.range.step.value());
}

TEST(Rows, OnlyARowThatContradictsItselfGoesUnpredicted) {
  const std::vector<std::pair<Record, std::string>> faults{
      {{{"gpus", "8"}, {"tp", "2"}, {"dp", "2"}}, "tp x pp x cp x dp is 4, and there are 8"},
      {{{"global_batch", "9"}}, "2 x 4 x 1 = 8"},
      {{{"pp", "2"}, {"stage_layers", "4|3"}}, "stage_layers"},
      {{{"method", "full"}, {"lora_rank", "8"}}, "lora_rank"},
      {{{"gpu", "h1000"}}, "unknown GPU"},
      {{{"seq", "-1"}}, "seq"},
      {{{"heads", "4"}, {"kv_heads", "8"}}, "heads"}};
  for (const auto& [changes, cause] : faults) {
    Record faulty = row_with(changes);
    faulty["id"] = "faulty";
    const RunBatch batch = predicted({row_with({}), faulty, row_with({})});
    EXPECT_EQ(batch.runs.size(), 2);
    ASSERT_EQ(batch.unpredicted.size(), 1) << cause;
    EXPECT_EQ(batch.unpredicted[0].row.id, "faulty");
    EXPECT_EQ(batch.unpredicted[0].row.line, 3);
    EXPECT_TRUE(contains(batch.unpredicted[0].error, cause));
  }
}

TEST(Rows, AnyConsistentLayoutIsPredicted) {
  Dice dice(6);
  std::vector<Record> rows;
  for (int i = 0; i < 300; ++i) {
    const auto number = [&](std::initializer_list<int> values) {
      return std::to_string(dice.pick(values));
    };
    rows.push_back(row_with(
        {{"framework", dice.pick({"megatron-lm", "nanotron", "composer", "deepspeed", "other"})},
         {"layers", number({8, 13, 30})},
         {"hidden", "3328"},
         {"heads", number({26, 52})},
         {"tp", number({1, 2, 4, 16})},
         {"pp", number({1, 2, 4, 8})},
         {"dp", number({1, 3, 8})},
         {"microbatches", number({1, 3, 16})},
         {"zero", dice.pick({"", "0", "1", "3"})},
         {"sequence_parallel", dice.pick({"", "0", "1"})},
         {"attention", dice.pick({"", "unfused", "fused_softmax", "flash1", "flash2"})},
         {"recompute", dice.pick({"", "none", "selective", "full"})}}));
  }
  const RunBatch batch = predicted(rows);
  for (const auto& [row, error] : batch.unpredicted) {
    ADD_FAILURE() << csv_of({rows[row.line - 2]}) << error;
  }
  for (const PredictedRun& run : batch.runs) {
    const std::map<Counter, Bytes>& peaks = run.forecast.peaks;
    EXPECT_LE(peaks.at(Counter::allocated), peaks.at(Counter::reserved));
    EXPECT_LE(peaks.at(Counter::reserved_first), peaks.at(Counter::reserved));
    EXPECT_LT(peaks.at(Counter::reserved), peaks.at(Counter::whole));
  }
}

TEST(Rows, ZeroOneSharesTheOptimizersState) {
  // Two tables, and for each block four attention matrices and three of the MLP.
  const double parameters = 2.0 * 32000 * 2048 + 8 * (4.0 * 2048 * 2048 + 3.0 * 2048 * 5632);
  const double saved = allocated({{"dp", "4"}}) - allocated({{"dp", "4"}, {"zero", "1"}});
  EXPECT_NEAR(saved / (parameters * 12 * 3 / 4), 1, 0.001);
}

TEST(Rows, EachSwitchThatSavesMemoryDoes) {
  const Record job{{"framework", "torchtune"}, {"gated_mlp", "1"}, {"recompute", "full"}};
  for (const char* option : {"optimizer_in_backward", "activation_offload", "chunked_loss"}) {
    Record switched = job;
    switched["options"] = option;
    EXPECT_LT(allocated(switched), allocated(job)) << option;
  }
  const Forecast unknown = one({{"options", "magic=1"}}).forecast;
  EXPECT_TRUE(contains(join(unknown.assumptions), "'magic' changes nothing"));
}

TEST(Rows, MeasurementsAreReadAsTheTableDefinesThem) {
  EXPECT_EQ(one({{"tokens_per_s", "4096"}}).row.observed.step_s, 2.0 * 4 * 2048 / 4096);
  const Observed doubted =
      one({{"mem_gib", "2"}, {"mem_kind", "torch_reserved_rank0"}, {"flags", "a;slow_network"}})
          .row.observed;
  EXPECT_EQ(doubted.memory.value().size, gibibytes(2));
  EXPECT_EQ(doubted.memory.value().counter, Counter::reserved_first);
  EXPECT_EQ(doubted.time_doubt, "slow_network");
  EXPECT_EQ(doubted.memory_doubt, "");
  EXPECT_EQ(one({{"status", "oom"}}).row.observed.fits, false);
  EXPECT_EQ(one({{"step_s", "250 ms"}}).row.observed.step_s, 0.25);
  EXPECT_FALSE(one({{"status", "error"}, {"step_s", "1"}}).row.observed.step_s);
}

}  // namespace
}  // namespace pipeplan::testing
