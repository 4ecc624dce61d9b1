#include <fmt/core.h>

#include "tests/cli/configs.h"
#include "tests/cli/run.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

class From : public ::testing::Test {
 protected:
  void SetUp() override { folder.write("data.toml", clips_toml); }

  std::string from(const std::string& name, const std::string& text) const {
    return " --from " + folder.write(name, text);
  }

  // The micro-batch, the micro-batches, the replicas, the ranks, the schedule and the boundary.
  static std::string implied(const JsonView& plan) {
    std::vector<std::string> parts;
    for (const char* key :
         {"micro_batch", "microbatches", "dp", "pp", "schedule", "boundary_shape"}) {
      parts.push_back(plan.at("config").at(key).dump());
    }
    return join(parts, " ");
  }

  static std::string split_of(const JsonView& plan) { return plan.at("layout").at("split").dump(); }

  TemporaryFolder folder;
};

TEST_F(From, DiffusionPipeGivesTheJobAndItsLayoutIsOnlyABaseline) {
  const JsonView plan = answer("plan --gpus rtx4080,rtx4090" + from("c.toml", wan_toml));
  const JsonView by_flags = answer("plan --optimizer adamw_optimi" + founding_case);
  EXPECT_EQ(plan.at("step_s").number(), by_flags.at("step_s").number());
  EXPECT_EQ(plan.at("devices").dump(), by_flags.at("devices").dump());
  EXPECT_EQ(implied(plan), R"(1 4 1 2 "1f1b" [1,5120,5120])");
  EXPECT_EQ(plan.at("baselines").at("current").at("split").dump(), "[21]");
  EXPECT_FALSE(plan.at("baselines").at("current").at("fits").flag());
  EXPECT_EQ(plan.at("warnings").dump(), "[]");
}

TEST_F(From, SimulateTakesTheLayoutAndFlagsOverrideIt) {
  const std::string command = "simulate --gpus 4xh100" + from("c.toml", wan_toml);
  EXPECT_EQ(implied(answer(command)), R"(1 4 2 2 "1f1b" [1,5120,5120])");
  EXPECT_EQ(split_of(answer(command)), "[21]");
  EXPECT_EQ(split_of(answer(command + " --split 9,20,30")), "[9,20,30]");
  EXPECT_EQ(implied(answer(command + " --pp 1 --frames 1 --micro-batch 2")),
            R"(2 4 4 1 "none" [2,1024,5120])");
}

TEST_F(From, AnOrderChangesOnlyTheOrder) {
  const std::string manual =
      "partition_split = [25]\n" + changed(wan_toml, "'parameters'", "'manual'");
  const std::string command =
      "simulate --gpus rtx4080,rtx4090 --optimizer adamw" + from("c.toml", manual);
  EXPECT_EQ(split_of(answer(command + " --order 1,0")), "[25]");
  EXPECT_TRUE(answer(command + " --order 1,0").at("fits").flag());
  const std::string script = "simulate --gpus 8xh100" + from("train.sh", megatron_script);
  EXPECT_EQ(answer(script + " --order 0-7").at("layout").dump(),
            answer(script).at("layout").dump());
  EXPECT_EQ(implied(answer(script + " --order 4-7")), R"(1 32 1 4 "interleaved" [1,2048,4096])");
}

TEST_F(From, APlanFileSimulatesAsItWasSaved) {
  const std::string saved = folder.path("plan.json");
  const std::string order = folder.write("order.csv", "0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n");
  for (const std::string& job : std::vector<std::string>{
           founding_case + " --order 1,0 --split 25",
           " --model llama-3.1-8b --gpus 4xa100-40g --dp 2 --shares 5,3",
           " --model gpt2 --seq 256 --gpus 2xh100 --microbatches 2 --schedule " + order}) {
    const JsonView original = answer(fmt::format("simulate{} -o {}", job, saved));
    const JsonView again = answer("simulate --from " + saved);
    for (const char* key : {"step_s", "devices", "layout"}) {
      EXPECT_EQ(again.at(key).dump(), original.at(key).dump()) << job;
    }
  }
}

TEST_F(From, TheLargestBucketCountsItsBatchAndItsRounding) {
  const auto sample = [&](const std::string& dataset, const std::string& keys) {
    folder.write("data.toml", dataset);
    const JsonView job = answer("simulate --gpus 2xh200" + from("c.toml", keys + "\n" + wan_toml))
                             .at("inputs")
                             .at("job");
    return job.at("resolution").text() + " " + job.at("frames").dump() + " " +
           job.at("micro_batch").dump();
  };
  EXPECT_EQ(sample(clips_toml, "image_micro_batch_size_per_gpu = 6"), "512x512 1 6");
  EXPECT_EQ(sample(clips_toml, "micro_batch_size_per_gpu = [[384, 2], [512, 1]]"), "384x384 17 2");
  // 512 x sqrt(1.5) is 627, and 512 / sqrt(1.5) is 418.
  EXPECT_EQ(sample("resolutions = [512]\nenable_ar_bucket = true\nar_buckets = [[3, 2]]", ""),
            "624x416 1 1");
  EXPECT_EQ(
      sample(clips_toml + "[[directory]]\n[[directory]]\nsize_buckets = [[1280, 720, 10]]", ""),
      "1280x720 9 1");
}

TEST_F(From, DeepSpeedsThreeSizesGiveTheReplicas) {
  const std::string command = "simulate --model llama-3.2-1b --seq 512 --gpus 8xh100";
  const JsonView plan = answer(command + from("ds.json", deepspeed_json));
  EXPECT_EQ(implied(plan), R"(2 8 2 4 "1f1b" [2,512,2048])");
  EXPECT_EQ(plan.at("inputs").at("job").at("weights").text(), "fp16");
  const std::string sharded =
      R"({"train_batch_size": 32, "train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 3}})";
  EXPECT_EQ(implied(answer(command + from("ds.json", sharded))), R"(2 2 8 1 "none" [2,512,2048])");
}

TEST_F(From, MegatronsFlagsGiveTheModelAndEachKindOfSplit) {
  const auto with = [&](const std::string& flags) {
    const std::string chunks = "--num-layers-per-virtual-pipeline-stage 4";
    return answer("simulate --gpus 8xh100" +
                  from("run.sh", changed(megatron_script, chunks, flags)));
  };
  const JsonView plan = with("--num-virtual-stages-per-pipeline-rank 2");
  EXPECT_EQ(plan.at("model").at("parameters").number(), 8030261248);
  EXPECT_EQ(implied(plan), R"(1 16 2 4 "interleaved" [1,2048,4096])");
  EXPECT_EQ(split_of(plan), "[5,9,13,17,21,25,29]");
  EXPECT_EQ(plan.at("warnings").dump(), "[]");
  EXPECT_EQ(
      split_of(with("--decoder-first-pipeline-num-layers 9 --decoder-last-pipeline-num-layers 5")),
      "[10,19,28]");
  EXPECT_EQ(split_of(with("--pipeline-model-parallel-layout 'Et*7|(t*9|)*2,t*7L'")), "[8,17,26]");
}

TEST_F(From, NanotronAndColossalAiHaveTheirOwnDefaults) {
  const JsonView nanotron = answer("simulate --gpus 8xh100" + from("c.yaml", nanotron_yaml));
  EXPECT_EQ(implied(nanotron), R"(3 4 2 2 "gpipe" [3,1024,1024])");
  EXPECT_EQ(nanotron.at("model").at("layers").number(), 14);
  const std::string llama = "simulate --model llama-3.1-8b --gpus 8xh100";
  EXPECT_EQ(implied(answer(llama + from("t.py", colossalai_script))),
            R"(2 8 2 4 "interleaved" [2,1024,4096])");
  const std::string legacy =
      "NUM_MICRO_BATCHES = 4\nTENSOR_SHAPE = (2, 256, 4096)\nmodel = dict(num_chunks=2)\n";
  EXPECT_EQ(implied(answer(
                llama + from("c.py", legacy + "parallel = dict(pipeline=2, tensor=dict(size=2))"))),
            R"(2 4 2 2 "interleaved" [2,256,4096])");
  EXPECT_EQ(implied(answer(llama + from("c.py", legacy + "parallel = dict(tensor=4)"))),
            R"(2 4 2 1 "none" [2,256,4096])");
}

TEST_F(From, AKeyThatIsNotModelledIsNamed) {
  const std::vector<std::array<std::string, 3>> cases{
      {"c.toml", "compile = true\n" + wan_toml, "c.toml:1: compile"},
      {"c.toml", wan_toml + "gradient_release = true", "optimizer.gradient_release"},
      {"c.toml", changed(wan_toml, "[adapter]", "cache_text_embeddings = false\n[adapter]"),
       "the text encoder"},
      {"c.toml", changed(wan_toml, "= true", "= 'unsloth'"), "'unsloth' is planned as true"},
      {"c.toml", changed(wan_toml, "adamw_optimi", "Prodigy"), "'prodigy' is not modelled"},
      {"c.toml", changed(wan_toml, "data.toml", "gone.toml"), "no file 'gone.toml'"},
      {"ds.json",
       changed(deepspeed_json, R"("stage": 1)", R"("offload_optimizer": {"device": "cpu"})"),
       "offload_optimizer.device"},
      {"run.sh", changed(megatron_script, "--bf16", "--bf16 --fp8-format hybrid"),
       "run.sh:7: --fp8-format"},
      {"run.sh", changed(megatron_script, "--seq-length 2048", "--seq-length $1"),
       "--seq-length: only running the file"},
      {"c.yaml", changed(nanotron_yaml, "  pp: 2", "  pp: 2\n  context_parallel_size: 2"),
       "context_parallel_size"},
      {"t.py", changed(colossalai_script, "tp_size=1", "cpu_offload=True"),
       "t.py:5: plugin.cpu_offload"}};
  for (const auto& [name, text, warning] : cases) {
    const std::string model = name == "ds.json" || name == "t.py" ? " --model llama-3.2-1b" : "";
    const Result result = run("simulate --gpus 8xh200" + model + from(name, text));
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_TRUE(contains(result.err, warning));
  }
}

TEST_F(From, AFaultHasItsPlaceAndAFix) {
  const std::vector<std::array<std::string, 3>> cases{
      {"c.toml", changed(wan_toml, "= 2", "= two"), "c.toml:3:"},
      {"c.toml", changed(wan_toml, "= 2", "= 0"), "c.toml:3: pipeline_stages"},
      {"c.toml", changed(wan_toml, "'parameters'", "'manual'"),
       "partition_split: 2 stages need 1 cut"},
      {"c.toml", changed(wan_toml, "'wan'", "'cosmos'"), "c.toml:9: model.type: 'cosmos'"},
      {"c.toml", changed(wan_toml, "Wan2.1-T2V-14B", "mine"), "add --model"},
      {"c.toml", clips_toml, "this is a dataset"},
      {"ds.json", deepspeed_json, "add --model"},
      {"ds.json", changed(deepspeed_json, "32", "33"), "ds.json:2: train_batch_size"},
      {"config.json", R"({"model_type": "llama"})", "give it with --model"},
      {"run.sh", changed(megatron_script, "--bf16", "--pipeline-model-parallel-layout 'E(t*4|L'"),
       "brackets"},
      {"c.yaml", "tokens: [1", "not valid YAML"},
      {"c.yaml", changed(nanotron_yaml, "is_llama", "is_mamba"), "only Llama and Qwen2"},
      {"empty.sh", "", "no training settings"}};
  for (const auto& [name, text, cause] : cases) {
    const Result result = run("plan --gpus 8xh100" + from(name, text));
    EXPECT_EQ(result.status, 2) << cause;
    EXPECT_TRUE(contains(result.err, cause));
    EXPECT_TRUE(contains(result.err, "\nfix: "));
  }
}

TEST_F(From, EveryReferenceModelAndConfigIsPlanned) {
  SKIP_WITHOUT_REFERENCE();
  for (const auto& file : std::filesystem::directory_iterator(reference_path("inputs/models"))) {
    const Result result =
        run("plan --lora 8 --for ideal --gpus 2xh100:2000GiB --microbatches 2 --model " +
            file.path().string());
    EXPECT_EQ(result.status, 0) << file.path() << result.err;
  }
  for (const std::string name :
       {"diffusion-pipe-wan-two-cards.toml", "nanotron-tiny-llama.yaml", "nanotron-qwen-moe.yaml",
        "deepspeed-alexnet-pipeline.json", "deepspeed-llama-pipeline-zero1.json",
        "deepspeed-qlora-pipe.json"}) {
    const JsonView plan = answer(fmt::format("plan --gpus 8xh100 --from {}{}",
                                             reference_path("inputs/configs/" + name),
                                             name.ends_with(".json") ? " --model opt-350m" : ""));
    EXPECT_TRUE(plan.at("fits").flag()) << name;
    EXPECT_TRUE(plan.at("baselines").has("current")) << name;
  }
}

}  // namespace
}  // namespace pipeplan::testing
