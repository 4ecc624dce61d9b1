#include "cost/stage.h"

#include "cost/block_swap.h"
#include "cost/profile.h"
#include "model/presets.h"
#include "tests/cost/preset.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

using namespace std::chrono_literals;
using enum MemoryKind;

Question three_layers(const Target& target) {
  const char* table =
      "name,forward_s,backward_s,static_bytes,saved_bytes,checkpoint_bytes,working_bytes,output_"
      "bytes\n"
      "a,1,2,10000,100,1,5000,7\n"
      "b,10,20,20000,200,2,0,8\n"
      "c,100,200,40000,400,4,30,9\n";
  return {.model = {.table = parse_layer_table(table, "t")},
          .cluster = {.gpus = {{"x"}}},
          .target = target};
}

StageCost cost_of(const Question& question, int first, int end, MemoryChoice choice = {}) {
  const StageSetting setting{question.cluster.gpus[0].type, gigabytes_per_second(10), choice};
  return stage_cost(question, profile_for(question), setting, first, end);
}

TEST(Stage, OnTheTextbookMachineIsStaticPlusSavedBytes) {
  const StageCost cost = cost_of(three_layers({}), 0, 2);
  EXPECT_EQ(cost.timing.forward, 11s);
  EXPECT_EQ(cost.timing.backward, 22s);
  EXPECT_EQ(cost.timing.output.count, 8);
  EXPECT_EQ(cost.memory.resident.total().count, 30000);
  EXPECT_EQ(cost.memory.saved.total().count, 300);
  EXPECT_EQ(cost.memory.backward.total().count, 300);
}

TEST(Stage, ALayerWorksWhileOnlyEarlierLayersHoldTheirActivations) {
  const Question question = three_layers({.counts_working_memory = true});
  EXPECT_EQ(cost_of(question, 0, 3).memory.backward.total().count, 100 + 5000);
  EXPECT_EQ(cost_of(question, 1, 3).memory.backward.total().count, 200 + 400 + 30);
}

TEST(Stage, RecomputationKeepsCheckpointsAndOneLayersActivations) {
  const StageCost cost = cost_of(three_layers({}), 0, 3, {Recompute::full});
  EXPECT_EQ(cost.timing.backward, 333s);
  EXPECT_EQ(cost.memory.saved.total().count, 1 + 2 + 4);
  EXPECT_EQ(cost.memory.backward.total().count, 1 + 2 + 400);
}

TEST(Stage, ChargesBuffersContextAndSlack) {
  const StageCost cost = cost_of(three_layers({.counts_working_memory = true,
                                               .input_copies = 2,
                                               .receive_buffers = 1,
                                               .context = {500},
                                               .communicator = {60},
                                               .resident_slack = 0.5}),
                                 1, 2);
  EXPECT_EQ(cost.memory.resident[buffers].count, 7 + 8);
  EXPECT_EQ(cost.memory.saved[buffers].count, (2 * 7 - 2) + 8);
  EXPECT_EQ(cost.memory.resident[context].count, 560);
  EXPECT_EQ(cost.memory.resident[slack].count, 20015 / 2);
}

TEST(Stage, TiedWeightsAreCopiedOnlyWhenTheEndsAreApart) {
  const Question question = preset("llama-3.2-1b", {.seq = 128});
  const std::int64_t table = std::int64_t{128256} * 2048 * 2;
  EXPECT_EQ(cost_of(question, 0, 18).memory.resident[tied_weights].count, 0);
  EXPECT_EQ(cost_of(question, 0, 18).timing.tied_gradients.count, 0);
  EXPECT_EQ(cost_of(question, 9, 18).memory.resident[tied_weights].count, table);
  EXPECT_EQ(cost_of(question, 0, 9).timing.tied_gradients.count, table);
  EXPECT_EQ(cost_of(question, 17, 18).memory.resident[gradients].count, table + 4096);
  EXPECT_EQ(cost_of(question, 3, 9).timing.tied_gradients.count, 0);
}

// PyTorch's peak for this job is 3,375 MiB.
TEST(Stage, TiedEndsOnOneGpuHoldThreeGradientsOfTheTable) {
  const Question question = preset("gemma-2-2b", {.seq = 256}, {.counts_working_memory = true});
  EXPECT_EQ(cost_of(question, 0, 28).memory.backward.total().count, mebibytes(3375).count);
}

// PyTorch's peak is in the loss's backward, before the head has made its gradient of the table.
TEST(Stage, TheTiedGradientIsNotHeldBesideTheLogits) {
  Question question = preset("gemma-2-2b", {.seq = 4096}, {.counts_working_memory = true});
  const Bytes tied = cost_of(question, 0, 28).memory.backward.total();
  question.model.config = question.model.config.value().with("tie_word_embeddings", "false");
  EXPECT_EQ(tied.count, cost_of(question, 0, 28).memory.backward.total().count);
}

// In units of the logits, which are here as large as the table, PyTorch 2.11 peaks at 3.766 with a
// trained head in eight chunks and a compiled loss, and at 1.126 with a frozen one.
TEST(Stage, AHeadInChunksSumsItsGradientBesideThoseOfTheLogits) {
  const Target target{.counts_working_memory = true,
                      .habits = {.keeps_logits = true, .chunks_head = true, .logit_chunks = 8}};
  const auto peak = [](const Question& question) {
    return cost_of(question, 29, 30).memory.backward.total().real() / (3072.0 * 128256 * 2);
  };
  Question question = preset("llama-3.2-3b", {.seq = 3072}, target);
  EXPECT_NEAR(peak(question), 3.766, 0.06);  // The last norm's tensors are 0.05.
  question.model.config = question.model.config.value().with("tie_word_embeddings", "false");
  EXPECT_NEAR(peak(question), 3.766, 0.06);
  EXPECT_NEAR(peak(preset("llama-3.2-3b", {.seq = 3072, .lora = Lora{8}}, target)), 1.126, 0.06);
}

TEST(Stage, QuantisingHoldsTheLargestMatrixAtLoading) {
  const Question question =
      preset("llama-3.1-8b", {.seq = 128, .weights = DType::nf4, .lora = Lora{8}},
             {.quantises_on_device = true});
  const StageMemory memory = cost_of(question, 1, 3).memory;
  EXPECT_EQ(memory.loading[working].count, 4096 * 14336 * 2);
  EXPECT_EQ(memory.loading[optimizer].count, 0);
}

// fms-acceleration measured 67.46 GiB allocated for this job, which is its optimizer step.
TEST(Stage, ForeachAdamWHoldsATemporaryForEveryParameter) {
  const Question question =
      preset("mistral-7b-v0.1", {.seq = 4096},
             {.steps_optimizer = true, .fuses_optimizer = false, .keeps_master_weights = false});
  const StageMemory memory = cost_of(question, 0, 34).memory;
  EXPECT_NEAR((memory.resident + memory.optimizer_step).total().real() / gibibytes(1).real(), 67.46,
              0.05);
}

TEST(BlockSwap, HidesExchangesUntilTheWorkerFallsBehind) {
  EXPECT_EQ(pass_with_swapping(std::vector(6, SwappedBlock{10s, 15s}), 2), 60s);
  // Exchanges end at 35, 60, 85 and 110, and each block runs when it has come.
  EXPECT_EQ(pass_with_swapping(std::vector(6, SwappedBlock{10s, 25s}), 4), 120s);
  // Blocks come at 21, 32, 43 and 54.
  EXPECT_EQ(pass_with_swapping(std::vector(6, SwappedBlock{10s, 11s}), 4), 64s);
  // An exchange cannot start before the block that leaves has run.
  EXPECT_EQ(pass_with_swapping(std::vector<SwappedBlock>{{100s, 25s}, {10s, 25s}, {10s, 25s}}, 1),
            135s);
}

TEST(BlockSwap, MovesFrozenWeightsToPinnedHostMemory) {
  const Question question =
      preset("wan2.1-t2v-14b", {.resolution = Resolution{512, 512}, .frames = 1, .lora = Lora{32}});
  const StageCost plain = cost_of(question, 0, 42);
  const StageCost swapped = cost_of(question, 0, 42, {.swapped_blocks = 10});
  EXPECT_EQ((plain.memory.resident[weights] - swapped.memory.resident[weights]).count,
            std::int64_t{10} * 351394304 * 2);
  EXPECT_EQ(swapped.memory.resident[adapters], plain.memory.resident[adapters]);
  // Eight matrices round up to 64 MiB and two to 256 MiB, for ten blocks and one in transit.
  EXPECT_NEAR(swapped.memory.host.real() / gibibytes(1).real(), 11, 0.01);
  EXPECT_GT(swapped.timing.forward, 10 * 140ms);
}

TEST(TableProfile, ARowForATypeOverridesTheRowForAll) {
  const LayerTable table = parse_layer_table(
      "name,gpu,forward_s,backward_s\nblock,,1,1\nblock,,2,2\nblock,RTX "
      "4090,3,3\nhead,rtx4090,4,4\nhead,Small,5,5\n",
      "t");
  const Profile profile = profile_from_table(table, {}, {"rtx4090", "small"});
  const auto forwards = [&](const char* type) {
    std::vector<Duration> times;
    for (const LayerCost& layer : profile.by_gpu.at(type).layers) times.push_back(layer.forward);
    return times;
  };
  EXPECT_EQ(forwards("rtx4090"), (std::vector<Duration>{3s, 2s, 4s}));
  EXPECT_EQ(forwards("small"), (std::vector<Duration>{1s, 2s, 5s}));
  EXPECT_TRUE(contains(refusal([&] { profile_from_table(table, {}, {"big"}); }),
                       "layer 2 ('head') has no row for the GPU type 'big'"));
}

}  // namespace
}  // namespace pipeplan::testing
