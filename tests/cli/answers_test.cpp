#include "core/text.h"
#include "tests/cli/configs.h"
#include "tests/cli/run.h"

namespace pipeplan::testing {
namespace {

class TwoLayers : public ::testing::Test {
 protected:
  TemporaryFolder folder;
  std::string table =
      folder.write("t.csv",
                   "name,forward_s,backward_s,parameters,static_bytes,saved_bytes,output_bytes\n"
                   "a,1,2,500,600,100,1000\n=b\x1b[2J,10,20,500,700,10,0\n");
  std::string cluster =
      folder.write("c.json", R"({"nodes": [{"link": {"bandwidth": "1kB/s", "latency": "500ms"},
      "gpus": [{"type": "small", "memory": 750}, {"type": "big", "memory": "1KiB"}]}]})");
  std::string job = " --for ideal --microbatches 2 --profile " + table + " --cluster " + cluster;
};

TEST_F(TwoLayers, SimulateTakesTheListedOrderAndPlanFindsTheOther) {
  const JsonView listed = answer("simulate" + job);
  EXPECT_EQ(listed.at("status").text(), "infeasible");
  EXPECT_EQ(listed.at("shortfall_bytes").text(), "50");
  const JsonView plan = answer("plan" + job);
  EXPECT_EQ(plan.at("devices").items()[0].at("index").text(), "1");
  EXPECT_EQ(plan.at("devices").items()[0].at("capacity_bytes").text(), "1024");
  EXPECT_EQ(plan.at("step_s").number(), 1 + 1.5 + 2 * 30 + 1.5 + 2);
  EXPECT_EQ(plan.at("lower_bound_s").number(), 66);
  EXPECT_EQ(plan.at("samples_per_s").number(), 2.0 / 66);
}

TEST_F(TwoLayers, ReserveAndMarginComeOffEachGpusOwnMemory) {
  EXPECT_TRUE(answer("plan --reserve 40,224" + job).at("fits").flag());
  EXPECT_FALSE(answer("plan --reserve 41,224" + job).at("fits").flag());
  EXPECT_FALSE(answer("plan --reserve 40,225" + job).at("fits").flag());
  EXPECT_TRUE(answer("plan --margin 5%" + job).at("fits").flag());
  EXPECT_FALSE(answer("plan --margin 6%" + job).at("fits").flag());
}

TEST_F(TwoLayers, ReplicasShareTheBatchAndSumTheirGradients) {
  const JsonView plan = answer("simulate --dp 2" + job);
  EXPECT_EQ(plan.at("step_s").number(), 2 * 33 + 2 * (0.5 + 1));
  EXPECT_EQ(plan.at("inputs").at("job").at("global_batch").text(), "4");
}

TEST_F(TwoLayers, NamesStayTextAndUselessFlagsAreNamed) {
  const Result result = run("plan --layers --seq 99" + job);
  EXPECT_TRUE(contains(result.out, "=b\\x1b[2J"));
  EXPECT_TRUE(contains(result.err, "warning: --seq has no effect"));
  EXPECT_EQ(answer("plan" + job).at("layers").items()[1].at("name").text(), "=b\x1b[2J");
}

TEST(Batch, IsFixedBeforeTheSearch) {
  const auto layout = [](const std::string& flags) {
    const JsonView json = answer("plan --model gpt2 --gpus 4xh100 --pp 1 " + flags).at("layout");
    return json.at("dp").text() + "x" + json.at("microbatches").text() + "x" +
           json.at("micro_batch").text();
  };
  EXPECT_EQ(layout("--micro-batch 8 --microbatches 4"), "4x1x8");
  EXPECT_EQ(layout("--micro-batch 8 --microbatches 4 --dp 2"), "2x4x8");
  EXPECT_EQ(layout("--micro-batch 8 --global-batch 24"), "3x1x8");
  EXPECT_EQ(layout("--micro-batch 8 --microbatches 4 --global-batch 64"), "2x4x8");
  EXPECT_EQ(layout("--microbatches 4 --global-batch 64 --dp 2"), "2x4x8");
}

TEST(Defaults, AreStated) {
  const std::string out = run("plan --model gpt2 --gpus v100,8xa100-80g").out;
  for (const char* phrase :
       {"1024 tokens a sample", "fp16 weights (a card lacks bf16)", "AdamW", "a global batch of 8",
        "2 nodes", "'v100' is the v100-16g", "network ("}) {
    EXPECT_TRUE(contains(out, phrase));
  }
}

std::string with_remedy(const std::string& command, const JsonView& remedy) {
  std::vector<std::string> words = split(command, " ");
  for (const JsonView& flag : remedy.at("without").items()) {
    const auto found = std::ranges::find(words, flag.text());
    EXPECT_NE(found, words.end()) << flag.text();
    if (found != words.end()) words.erase(found, found + 2);
  }
  words.push_back(remedy.at("flags").text());
  return join(words, " ");
}

void expect_remedies_hold(const std::string& command) {
  const JsonView before = answer(command);
  EXPECT_EQ(before.at("status").text(), "infeasible") << command;
  EXPECT_FALSE(before.find("lower_bound_s").has_value());
  EXPECT_FALSE(before.at("remedies").items().empty()) << command;
  for (const JsonView& remedy : before.at("remedies").items()) {
    if (contains(remedy.at("description").text(), "--cluster")) continue;
    SCOPED_TRACE(with_remedy(command, remedy));
    const JsonView after = answer(with_remedy(command, remedy));
    EXPECT_TRUE(after.at("fits").flag());
    EXPECT_EQ(after.at("step_s").number(), remedy.at("step_s").number());
    EXPECT_EQ(after.at("inputs").at("job").at("global_batch").text(),
              before.at("inputs").at("job").at("global_batch").text());
  }
}

TEST(Remedies, OfAPlanHoldWhenPasted) {
  for (const char* flags :
       {" --frames 81 --resolution 832x480 --reserve 1GiB,0", " --split 21 --host-memory 16GiB",
        " --pp 2 --partition uniform", " --micro-batch 8 --microbatches 4", " --dp 2",
        " --micro-batch 4 --microbatches 2 --global-batch 16"}) {
    expect_remedies_hold("plan" + founding_case + flags);
  }
  expect_remedies_hold("plan --model llama-3.1-8b --gpus 2xa100-40g --micro-batch 4 --seq 4096");
  expect_remedies_hold("plan --model llama-3.1-8b --lora 64 --gpus rtx3090:21GiB --recompute none");
  expect_remedies_hold("plan --model llama-3.2-3b --gpus 3xrtx4090 --shares 3,1");
  expect_remedies_hold("plan --model llama-3-70b --gpus 2xrtx4090 --seq 8192");
}

TEST(Remedies, OfASimulationHoldWhenPasted) {
  const TemporaryFolder folder;
  const std::string stored = "simulate " + folder.path("plan.json");
  answer("plan" + founding_case + " -o " + folder.path("plan.json"));
  for (const char* flags :
       {" --frames 81", " --reserve 2GiB", " --split 21", " --gpus 2xrtx3060"}) {
    expect_remedies_hold(stored + flags);
  }
  for (const char* flags :
       {"", " --partition uniform", " --gpus 2xrtx3060 --split 21", " --gpus rtx4080", " --dp 2",
        " --micro-batch 4 --microbatches 4 --split 15"}) {
    expect_remedies_hold("simulate" + founding_case + flags);
  }
  expect_remedies_hold("simulate --model llama-3.1-8b --gpus 4xa100-80g --dp 4");
  expect_remedies_hold("simulate --model llama-3.1-8b --gpus 6xrtx4090 --for deepspeed");
  folder.write("data.toml", clips_toml);
  const std::string config = "partition_split = [25]\n" + changed(wan_toml, "parameters", "manual");
  expect_remedies_hold("simulate --gpus rtx4080,rtx4090 --from " + folder.write("c.toml", config));
  expect_remedies_hold("simulate --model llama-3.2-3b --gpus 4xrtx4090 --pp 1 --shares 3,1");
  expect_remedies_hold("simulate --model llama-3.2-3b --gpus 4xrtx4090 --pp 2 --chunks 3");
  expect_remedies_hold(
      "simulate --model llama-3.2-1b --gpus 4xh100:15GiB --recompute none,full --seq 4096");
  EXPECT_EQ(answer("simulate" + founding_case).at("remedies").items()[0].at("flags").text(),
            "--split 15");
  EXPECT_FALSE(contains(run("simulate" + wan + " --gpus rtx4080").out, "more rtx4080"));
}

TEST(Remedies, AreTheSmallestOfTheirKind) {
  const std::string job = "plan" + founding_case + " --resolution 832x480 --frames ";
  int frames = 0;
  for (const JsonView& remedy : answer(job + "81").at("remedies").items()) {
    const std::vector<std::string> words = split(remedy.at("flags").text(), " ");
    if (words[0] != "--frames") continue;
    frames = std::stoi(words[1]);
    EXPECT_TRUE(remedy.at("changes_training").flag());
  }
  EXPECT_TRUE(answer(job + std::to_string(frames)).at("fits").flag());
  EXPECT_FALSE(answer(job + std::to_string(frames + 4)).at("fits").flag());
}

TEST(Remedies, AddWholeNodesToALargeCluster) {
  const JsonView plan = answer("plan --model llama-3-70b --gpus 16xa100-40g --global-batch 16");
  const JsonView remedy = plan.at("remedies").items().at(0);
  // 16 bytes for each parameter fill 28 cards before any activations.
  const int added = std::stoi(split(remedy.at("description").text(), " ").at(1));
  EXPECT_TRUE(added == 16 || added == 24) << remedy.at("description").text();
}

TEST(Baselines, EqualSimulatingThatPartitionerAndNeverBeatThePlan) {
  const std::string job =
      " --model llama-3.1-8b --gpus 2xa100-80g,2xh100 --pp 4 --schedule 1f1b --recompute full";
  const JsonView plan = answer("plan" + job);
  ASSERT_EQ(plan.at("baselines").keys().size(), 4);
  for (const std::string& name : plan.at("baselines").keys()) {
    const double step_s = plan.at("baselines").at(name).at("step_s").number();
    EXPECT_EQ(step_s, answer(join({"simulate --partition", name, job}, " ")).at("step_s").number());
    EXPECT_LT(plan.at("step_s").number(), step_s);
  }
  const JsonView eight = answer("plan --model llama-3.2-1b --gpus 8xh100 --pp 8");
  EXPECT_TRUE(eight.at("baselines").at("threshold").at("empty_stage").flag());
}

TEST(Search, SaysWhenItHasNotProvedItsPlan) {
  const std::string command =
      "plan --model opt-350m --gpus 32xa100-40g,96xv100-16g --global-batch 256";
  const JsonView plan = answer(command);
  EXPECT_EQ(plan.at("status").text(), "feasible");
  EXPECT_LT(plan.at("lower_bound_s").number(), plan.at("step_s").number());
  EXPECT_TRUE(contains(run(command).out, "not exhaustive"));
}

TEST(Search, ProvesNothingAboutLayoutsTooLongToSimulate) {
  const TemporaryFolder folder;
  std::string table = "name,forward_s,backward_s,static_bytes\n";
  for (int i = 0; i < 17; ++i) table += "block,1ms,1ms,60\n";
  const JsonView plan =
      answer("plan --for ideal --gpus 17xg:100 --microbatches 65536 --dp 1 --profile " +
             folder.write("t.csv", table));
  EXPECT_EQ(plan.at("status").text(), "unknown");
}

TEST(Warnings, NameInputThatIsProbablyNotMeant) {
  const TemporaryFolder folder;
  const std::string table =
      folder.write("t.csv", "name,gpu,forward_s,backward_s\na,,9,9\na,fats,1,1\n");
  EXPECT_TRUE(
      contains(run("plan --gpus fast:1GiB --profile " + table).err, "rows for 'fats' match none"));
  const std::string summed = folder.write("s.csv", "name,forward_s,backward_s\na,1,1\nTotal,1,1\n");
  EXPECT_TRUE(
      contains(run("plan --gpus h100 --profile " + summed).err, "'Total' is taken as a layer"));
  EXPECT_TRUE(
      contains(run("plan --model gpt2 --gpus rtx4090:24GiB").err, "more than the 23.5 GiB"));
  EXPECT_TRUE(contains(run("plan --model gpt2 --gpus 2xh100 --network 1Gb/s").err,
                       "--network has no effect"));
  EXPECT_EQ(answer("plan --model gpt2 --gpus a100:80GB").at("devices").items()[0].at("gpu").text(),
            "a100-80g");
}

TEST(Probe, WritesAClusterThatPlanTakes) {
  const TemporaryFolder folder;
  const std::string gpus = folder.write("gpus.csv",
                                        "name, memory.total [MiB], memory.used [MiB]\r\n"
                                        "NVIDIA GeForce RTX 4080, 16376 MiB, 700 MiB\r\nNVIDIA "
                                        "GeForce RTX 4090, 24564 MiB, 0 MiB\r\n");
  EXPECT_EQ(run("probe " + gpus + " -o " + folder.path("cluster.json")).status, 0);
  EXPECT_EQ(answer("plan" + wan + " --cluster " + folder.path("cluster.json")).at("devices").dump(),
            answer("plan" + founding_case + " --reserve 700MiB,0").at("devices").dump());
}

TEST(Listings, NameEachCardAndPreset) {
  EXPECT_TRUE(contains(run("gpus").out, "GeForce RTX 4090"));
  EXPECT_TRUE(contains(run("models").out, "wan2.1-t2v-14b"));
  EXPECT_TRUE(contains(run("plan --help").out, "--lora-targets"));
}

}  // namespace
}  // namespace pipeplan::testing
