#include <fmt/core.h>

#include <sstream>

#include "cli/parser.h"
#include "tests/cli/configs.h"
#include "tests/cli/run.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

class Export : public ::testing::Test {
 protected:
  void SetUp() override { folder.write("data.toml", clips_toml); }

  JsonView save(const std::string& command) const { return answer(command + " -o " + saved); }

  Result update(const std::string& path) const {
    std::ostringstream out;
    std::ostringstream err;
    const int status = run_command_line({"export", saved, "--update", path}, out, err);
    return {status, out.str(), err.str()};
  }

  TemporaryFolder folder;
  const std::string saved = folder.path("plan.json");
};

TEST_F(Export, TheUpdatedFileReadsBackAsThePlanAndKeepsItsComments) {
  const std::vector<std::array<std::string, 4>> cases{
      {"c.toml", wan_toml, "--gpus 3xrtx4090 --global-batch 6 --weights float8 --lora 16",
       "# the default"},
      {"c.toml", wan_toml, "--gpus rtx4090", "# One card has 16 GB, größer is dearer."},
      {"run.sh", megatron_script, "--gpus 8xa100-40g", "# four stages"},
      {"run.sh", megatron_script, "--gpus 8xh100 --pp 1 --tp 2 --recompute 3", "# four stages"},
      {"t.py", colossalai_script,
       "--gpus 2xh100 --model llama-3.2-3b --pp 2 --recompute none --global-batch 16",
       "# four stages"},
      {"c.yaml", nanotron_yaml, "--gpus 8xh100 --pp 1", "# two replicas"},
      {"ds.json", deepspeed_json,
       "--gpus 4xh100 --model llama-3.2-1b --pp 1 --recompute none --weights bf16", "5e8"}};
  for (const auto& [name, text, flags, kept] : cases) {
    const std::string path = folder.write(name, text);
    const JsonView plan = save(fmt::format("plan --from {} {}", path, flags));
    const Result result = update(path);
    ASSERT_EQ(result.status, 0) << result.err;
    EXPECT_TRUE(contains(result.out, "\n+"));
    EXPECT_TRUE(contains(read_text_file(path), kept));
    EXPECT_EQ(read_text_file(path + ".bak"), text);
    std::filesystem::remove(path + ".bak");

    const std::vector<std::string> words = split(flags, " ");
    const std::string model =
        words.size() > 2 && words[2] == "--model" ? " --model " + words[3] : "";
    const JsonView again =
        answer(fmt::format("simulate --from {} --gpus {}{}", path, words[1], model));
    for (const char* key : {"split", "schedule", "tp", "pp", "dp", "micro_batch", "microbatches"}) {
      EXPECT_EQ(again.at("layout").at(key).dump(), plan.at("layout").at(key).dump())
          << name << " " << key;
    }
    EXPECT_EQ(again.at("step_s").number(), plan.at("step_s").number()) << read_text_file(path);
    EXPECT_TRUE(contains(update(path).err, "already has these settings"));
  }
}

TEST_F(Export, NoBackupIsOverwrittenAndAByteOrderMarkStays) {
  const std::string mark = "\xEF\xBB\xBF";
  const std::string path = folder.write("c.toml", mark + wan_toml);
  folder.write("c.toml.bak", "older");
  save("plan --gpus rtx4080,rtx4090 --from " + path);
  EXPECT_TRUE(contains(update(path).err, "c.toml.bak1"));
  EXPECT_EQ(read_text_file(path + ".bak"), "older");
  EXPECT_EQ(std::filesystem::file_size(path + ".bak1"), mark.size() + wan_toml.size());
  EXPECT_EQ(std::filesystem::file_size(path), mark.size() + read_text_file(path).size());
}

TEST_F(Export, CodeIsReplacedBetweenItsMarks) {
  const std::string job = "simulate --for pytorch --model llama-3.2-1b --gpus 2xh100 --split ";
  save(job + "5");
  const std::string path =
      folder.write("train.py", "first = 1\n" + run("export " + saved).out + "last = 2\n");
  save(job + "9");
  EXPECT_EQ(update(path).status, 0);
  EXPECT_EQ(read_text_file(path), "first = 1\n" + run("export " + saved).out + "last = 2\n");
  EXPECT_TRUE(contains(read_text_file(path), "BOUNDS = [0, 9, 18]"));
}

TEST_F(Export, AFileIsLeftAloneIfThePlanDoesNotFitOrItIsAnotherFrameworks) {
  const std::string path = folder.write("c.toml", wan_toml);
  save("simulate" + founding_case);
  EXPECT_EQ(update(path).status, 1);
  save("simulate --for megatron --model llama-3.2-1b --gpus 2xh100");
  EXPECT_EQ(update(path).status, 2);
  EXPECT_EQ(read_text_file(path), wan_toml);
  EXPECT_FALSE(std::filesystem::exists(path + ".bak"));
}

TEST_F(Export, WhatAFrameworkCannotExpressIsRefusedWithACommandThatWorks) {
  const std::string llama = "simulate --model llama-3.2-1b --seq 512 --gpus 2xh100 ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {llama + "--schedule zb-v", "deepspeed"},   {llama + "--tp 2", "pytorch"},
      {llama + "--recompute 2,none", "megatron"}, {llama + "--split 9", "torchtitan"},
      {llama + "--split 1", "nanotron"},          {llama + "--pp 1 --recompute 3", "colossalai"}};
  for (const auto& [command, target] : cases) {
    save(command);
    const Result refused = run("export " + saved + " --for " + target);
    EXPECT_EQ(refused.status, 2) << target;
    EXPECT_EQ(refused.out, "");
    const std::string start = "fix: pipeplan ";
    ASSERT_TRUE(contains(refused.err, start));
    const std::string fix = refused.err.substr(refused.err.find(start) + start.size());
    const std::string other = folder.path("other.json");
    EXPECT_EQ(run(fix.substr(0, fix.find(" -o ")) + " -o " + other).status, 0) << fix;
    const Result result = run("export " + other);
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_TRUE(contains(result.out, "Written for "));
    EXPECT_TRUE(contains(result.err, "torchrun "));
  }
}

TEST_F(Export, NoOutputReplacesAConfig) {
  const std::string path = folder.write("c.toml", wan_toml);
  const std::string command = "plan --gpus 2xrtx4090 --from " + path;
  save(command);
  for (const std::string& start : {command, "export " + saved}) {
    EXPECT_TRUE(contains(run(fmt::format("{} -o {}", start, path)).err, "would overwrite"));
    EXPECT_EQ(read_text_file(path), wan_toml);
  }
  const std::string again = fmt::format("export {} -o {}", saved, folder.path("own.toml"));
  EXPECT_EQ(run(again).status, 0);
  EXPECT_EQ(run(again).status, 0);
  EXPECT_EQ(run(fmt::format("plan --from {0} -o {0}", saved)).status, 0);
}

TEST_F(Export, TheEvaluationsBatchReachesTheConfig) {
  const std::string evaluated = "eval_datasets = ['data.toml']\neval_micro_batch_size_per_gpu = ";
  for (const int size : {1, 2}) {
    const std::string path = folder.write("c.toml", fmt::format("{}32\n{}", evaluated, wan_toml));
    save(fmt::format("simulate --gpus 2xh100 --from {} --eval-micro-batch {}", path, size));
    ASSERT_EQ(update(path).status, 0);
    EXPECT_TRUE(contains(read_text_file(path), fmt::format("{}{}\n", evaluated, size)));
  }
  const std::string listed = folder.write("c.toml", evaluated + "[[512, 32]]\n" + wan_toml);
  EXPECT_TRUE(contains(update(listed).err, "evaluates more samples at a time than the 2"));
}

TEST_F(Export, SaysWhenOnlyTheLaunchLineHoldsTheOrder) {
  const std::string path = folder.write("c.toml", wan_toml);
  save("simulate" + founding_case + " --order 1,0 --split 25");
  EXPECT_TRUE(contains(update(path).err, "an order of its own"));
  save("simulate" + founding_case + " --split 15");
  EXPECT_EQ(update(path).err.find("an order of its own"), std::string::npos);
}

TEST_F(Export, RefusesAFileThatThePlanWouldBreak) {
  const auto refuses = [&](const char* name, const std::string& text, const char* cause) {
    const Result result = update(folder.write(name, text));
    EXPECT_EQ(result.status, 2);
    EXPECT_TRUE(contains(result.err, cause));
    EXPECT_EQ(read_text_file(folder.path(name)), text);
  };
  save("simulate --model llama-3.2-1b --for megatron --gpus 2xh100 --split 11");
  refuses("deeper.sh", megatron_script, "another model");
  refuses("twice.sh", "CMD=\"train.py --micro-batch-size 1\"\neval $CMD\n", "through eval");
  refuses("marked.py", "# pipeplan: begin. Written for DeepSpeed 1.\n# pipeplan: end\n",
          "another framework");
}

TEST_F(Export, APastedExportDoesNotHideTheTablesKeys) {
  const std::string path = folder.write(
      "c.toml",
      "# pipeplan: begin\n# pipeplan: end\n[model]\ntype = 'wan'\n[adapter]\nrank = 32\n");
  save("simulate" + founding_case + " --split 15 --lora 16");
  ASSERT_EQ(update(path).status, 0);
  EXPECT_TRUE(contains(read_text_file(path), "partition_split = [15]"));
  EXPECT_TRUE(contains(read_text_file(path), "\nrank = 16"));
}

TEST_F(Export, AVariableThatABranchSetsIsNotGuessed) {
  const std::string path =
      folder.write("b.sh",
                   "if [ $S = small ]; then PP=2; else PP=4; fi\nSIZE=2\n"
                   "train.py --pipeline-model-parallel-size $PP --micro-batch-size $SIZE\n");
  const std::string command = "simulate --model gpt2 --gpus 4xh100 --from " + path;
  EXPECT_TRUE(contains(run(command).err, "only running"));
  EXPECT_EQ(answer(command).at("layout").at("micro_batch").text(), "2");
}

}  // namespace
}  // namespace pipeplan::testing
