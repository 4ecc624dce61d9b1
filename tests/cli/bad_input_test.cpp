#include "tests/cli/run.h"

namespace pipeplan::testing {
namespace {

struct Refusal {
  std::string flags;
  std::string place_and_cause;
  std::string fix;
};

void expect_refused(const std::string& command, const std::vector<Refusal>& cases) {
  for (const Refusal& test : cases) {
    const Result result = run(command + " " + test.flags);
    EXPECT_EQ(result.status, 2) << test.flags;
    EXPECT_EQ(result.out, "") << test.flags;
    const std::size_t fix = result.err.find("\nfix: ");
    ASSERT_NE(fix, std::string::npos) << test.flags << ": " << result.err;
    EXPECT_TRUE(contains(result.err.substr(0, fix), test.place_and_cause));
    EXPECT_TRUE(contains(result.err.substr(fix), test.fix));
  }
}

void expect_refused_by_both(const std::string& job, const std::vector<Refusal>& cases) {
  expect_refused("plan --json" + job, cases);
  expect_refused("simulate" + job, cases);
}

TEST(BadInput, Splits) {
  expect_refused_by_both(
      wan + " --gpus 3xrtx4090",
      {{"--pp 2 --split 10,20", "--split: it has the wrong length", "one cut fewer"},
       {"--pp 3 --split 10", "--split: it has the wrong length", "one cut fewer"},
       {"--split 5,10,20", "--split: 1 replica of 4 stages would take 4 GPUs", "one cut fewer"},
       {"--split 20,10", "--split, entry 2: 10 is out of order", "rising"},
       {"--split 43", "--split, entry 1: 43 is out of range", "1 to 41"},
       {"--split 42", "42 leaves stage 1 empty", "1 to 41"},
       {"--split 0", "0 leaves stage 0 empty", "1 to 41"},
       {"--split 9,9", "entry 2: 9 leaves stage 1 empty", "rising"},
       {"--split=-3", "--split: '-3' is negative", "whole number"},
       {"--split 9,x", "--split, entry 2: 'x' is not a number", "whole number"},
       {"--split 9 --partition uniform", "--partition", "one of the two"},
       {"--partition paramters", "--partition: 'paramters'", "did you mean 'parameters'"},
       {"--partition type:(", "not a regular expression", "type:transformer"},
       {"--partition type:conv", "no layer's type matches", "TransformerLayer"},
       {"--order 0,0", "--order: GPU 0 comes twice", "at most once"},
       {"--order 0,7", "--order: GPU 7 does not exist", "0 to 2"},
       {"--order 0,1 --pp 3", "--order: it lists 2 GPUs",
        "the GPUs of each replica of each stage"}});
}

TEST(BadInput, NamesAndSizes) {
  expect_refused_by_both(
      founding_case,
      {{"--gpus rtx4080,rtx4099", "--gpus: unknown GPU 'rtx4099'", "did you mean 'rtx4090'"},
       {"--gpus mine:8GiB", "unknown GPU 'mine'", "--profile"},
       {"--gpus 0xh100", "--gpus: '0' is out of range", "from 1"},
       {"--gpus h100,", "without a name", "8xh100"},
       {"--gpus cpu", "has no memory", "cpu:300MiB"},
       {"--gpus 2xv100-16g --weights bf16", "cannot compute in bf16", "fp16"},
       {"--model wan2.1-t2v-41b", "--model: unknown model", "did you mean 'wan2.1-t2v-14b'"},
       {"--for difusion-pipe", "--for: there is no target", "did you mean 'diffusion-pipe'"},
       {"--frames 16", "--frames: Wan takes 4n+1 frames", "13 or 17"},
       {"--resolution 500x500", "--resolution: Wan takes multiples of 16", "496x496"},
       {"--seq 128", "--seq: wan is a video model", "--frames"},
       {"--reserve 1GiB,1GiB,1GiB", "--reserve: it has 3 values for 2 GPUs", "one for each"},
       {"--reserve 1.5", "--reserve: 2 B is too small", "a unit"},
       {"--gpus rtx4090:20", "GPU 0: 20 B is too small", "a unit"},
       {"--reserve 99GiB", "--reserve: 99.0 GiB is more", "nvidia-smi"},
       {"--global-batch 7 --micro-batch 2", "--global-batch: 7 is not a multiple", "use 8"},
       {"--global-batch 7 --dp 2", "--dp: 7 micro-batches", "multiple"},
       {"--global-batch 9999999", "over the limit", "lower it"},
       {"--link 1B/s", "node 0: 1 bytes a second is too slow", "a unit"},
       {"--link 1MB/s --microbatches 20000 --frames 801", "too long to simulate", "rates"},
       {"--lorra 8", "unknown flag '--lorra'", "did you mean '--lora'"},
       {"--lora", "--lora", "--help"}});
  expect_refused("", {{"", "no command", "plan"},
                      {"plam", "unknown command 'plam'", "did you mean 'plan'"},
                      {"plan --gpus h100", "--model: no model", "--profile"},
                      {"plan --model gpt2", "--gpus: no GPUs", "--cluster"}});
}

TEST(BadInput, WhatTheTargetCannotExpress) {
  expect_refused_by_both(
      founding_case, {{"--schedule gpipe", "diffusion-pipe cannot run gpipe", "1f1b"},
                      {"--swap-blocks 8 --pp 2", "cannot be swapped in a pipeline", "--pp 1"},
                      {"--swap-blocks 39", "--swap-blocks: 39", "at most 38"},
                      {"--swap-blocks 8 --for native", "native cannot swap", "diffusion-pipe"},
                      {"--recompute full,none", "one setting for all stages", "give one"},
                      {"--weights nf4", "cannot store weights as nf4", "float8"},
                      {"--lora-targets q", "adapts every linear layer", "leave it out"},
                      {"--tp 2", "--tp: the target diffusion-pipe has no tensor", "another target"},
                      {"--cp 2", "--cp: the target diffusion-pipe has no context", "leave it out"},
                      {"--zero 3", "--zero: the target diffusion-pipe has no stage 3", "use 0"},
                      {"--offload both", "--offload: diffusion-pipe cannot offload", "use none"},
                      {"--shares 3,1", "--shares: with the target diffusion-pipe", "leave it out"},
                      {"--model gpt2", "cannot train the gpt2 family", "native"}});
  expect_refused("plan --model wan2.1-t2v-14b --gpus h100",
                 {{"--weights float8", "cannot be fine-tuned in full", "--lora"}});
}

TEST(BadInput, Parallelism) {
  expect_refused_by_both(
      " --model mixtral-8x7b --gpus 8xh100 --for ideal --global-batch 8",
      {{"--tp 3", "--tp: this model's heads and matrices cannot be split 3", "divisor of 8"},
       {"--tp 0", "--tp: '0' is out of range", "from 1"},
       {"--tp 2,two", "--tp, entry 2: 'two' is not a number", "whole number"},
       {"--tp 2,4 --pp 3", "--tp: it has the wrong length", "one for each of the --pp ranks"},
       {"--tp 4 --pp 4", "would take 16 GPUs, and the cluster has 8", "lower --pp"},
       {"--sp maybe", "--sp: 'maybe' is not a truth value", "on or off"},
       {"--cp 3", "--cp: a sample's tokens cannot be split", "multiple of twice --cp"},
       {"--cp 16", "--cp: 1 replica of 1 stage would take 16 GPUs", "list more GPUs"},
       {"--ep 3", "--ep: this model's experts cannot be split 3", "divisor of 8"},
       {"--ep 4 --dp 2", "--ep: 2 replicas do not make teams of 4", "multiple of --ep"},
       {"--ep 8 --pp 2", "would take 16 GPUs, and the cluster has 8", "--ep"},
       {"--ep 8 --global-batch 12", "12 micro-batches cannot be shared evenly", "--global-batch"},
       {"--zero 4", "--zero: '4' is out of range", "0 to 3"},
       {"--zero 3 --shares 5,3", "--shares: with --zero 2 or 3", "leave it out"},
       {"--shares 5,4", "--shares: they add up to 9", "--global-batch 9"},
       {"--shares 5,3 --dp 4", "--shares: it is for 2 replicas, but --dp is 4", "each replica"},
       {"--shares 8,0", "--shares, entry 2: '0' is out of range", "from 1"},
       {"--shares 0x8", "--shares: '0' is out of range", "from 1"},
       {"--shares 99999x1,99999x1", "--shares, entry 2: that makes over", "shorten"},
       {"--offload optimiser", "--offload: 'optimiser'", "did you mean 'optimizer'"},
       {"--offload none,none --pp 3", "--offload: it has the wrong length", "each stage"},
       {"--recompute 2xfull,2xnone --split 9", "--recompute: it has the wrong length",
        "each stage"},
       {"--order 0-8", "--order: GPU 8 does not exist", "0 to 7"},
       {"--order 0-3,3-0", "--order: GPU 3 comes twice", "at most once"},
       {"--order 0-", "--order: '0-' is not", "whole number"},
       {"--order 0-9999999", "--order: that makes over", "shorten"},
       {"--order 0-2 --tp 2", "--order: it lists 3 GPUs", "--tp to match"},
       {"--threads 0", "--threads: '0' is out of range", "from 1"}});
}

TEST(BadInput, BrokenFiles) {
  const TemporaryFolder folder;
  expect_refused_by_both(
      " --model gpt2",
      {{"--cluster " + folder.path("none.json"), "none.json: cannot be read", "path"},
       {"--cluster " + folder.write("a.json", "{\"nodes\": [\n{"), "a.json:2:2: not valid JSON",
        "correct"},
       {"--cluster " + folder.write("b.json", R"({"nodes": []})"),
        "b.json: nodes: there is no node", "add one"},
       {"--cluster " +
            folder.write("c.json", R"({"nodes": [{"gpus": [{"type": "h100", "memroy": 1}]}]})"),
        "c.json: nodes[0].gpus[0]: unknown key 'memroy'", "did you mean 'memory'"},
       {"--cluster " +
            folder.write("d.json", R"({"nodes": [{"gpus": [{"type": "h100", "memory": -1}]}]})"),
        "nodes[0].gpus[0].memory: '-1' is negative", "16GiB"}});
  expect_refused_by_both(
      " --gpus h100",
      {{"--model " + folder.write("e.json", R"({"model_type": "rwkv"})"),
        "e.json: model_type: unknown model family 'rwkv'", "llama"},
       {"--model " + folder.write("f.json", ""), "f.json:1:1: not valid JSON", "whole copy"},
       {"--profile " + folder.write("i.csv", "name,forward_s,backward_s\na,1,1\n") + " --profile " +
            folder.path("i.csv"),
        "i.csv: an earlier --profile", "gpu column"},
       {"--model " + folder.path(), "has no config.json", "folder"},
       {"--profile " + folder.write("g.csv", "name,forward_s,backward_s\na,1,nan\n"),
        "g.csv:2: layer 'a': backward_s: 'nan'", "seconds"},
       {"--profile " + folder.write("h.csv", "name,gpu,forward_s,backward_s\na,t4,1,1\n"),
        "h.csv: layer 0 ('a') has no row", "add that row"}});
}

}  // namespace
}  // namespace pipeplan::testing
