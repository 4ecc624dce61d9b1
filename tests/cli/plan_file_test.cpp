#include "core/text.h"
#include "tests/cli/run.h"

namespace pipeplan::testing {
namespace {

TEST(PlanFile, SimulatesToTheSameNumbersWithoutItsInputs) {
  const TemporaryFolder folder;
  const std::string table = folder.path("t.csv");
  const std::string config = folder.path("config.json");
  for (const std::string& job : std::vector<std::string>{
           founding_case,
           wan + " --gpus rtx3090,rtx4090 --dp 2 --weights float8 --frames 49 --reserve 1GiB,0",
           " --model llama-3.1-8b --gpus 4xa100-40g,4xh100 --gpus-per-node 4 --dp 2 --margin 5%",
           " --model llama-3-70b --gpus h100 --operators eager --lora 8 --lora-targets q,v",
           " --model gpt2 --gpus h100 --eval-micro-batch 2",
           " --model gpt2 --gpus rtx3060,rtx4090 --global-batch 64 --pp 1",
           " --model gpt2 --gpus 4xh100 --pp 4 --schedule custom",
           " --model opt-125m --gpus 4xh100 --pp 2 --tp 2 --schedule interleaved --chunks 3",
           " --model llama-3.2-1b --gpus 8xh100 --for ideal --tp 1,2,1 --sp on --cp 2 --chunks 1",
           " --model mixtral-8x7b --gpus 4xh100 --for megatron --ep 4 --offload optimizer",
           " --model " + folder.path() + " --gpus 2xcpu:9GiB --weights fp32",
           " --profile " + table + " --gpus x:1GiB,y:2GiB --for ideal"}) {
    folder.write("t.csv", "name,forward_s,backward_s,output_bytes\na,0.1,0.3,12345\nb,1ms,0.7,0\n");
    folder.write("config.json", R"({"model_type": "gpt2", "n_layer": 3, "n_positions": 2048})");
    const JsonView planned = answer("plan" + job + " -o " + folder.path("plan.json"));
    EXPECT_EQ(JsonView::read(folder.path("plan.json")).dump(), planned.dump());
    std::filesystem::remove(table);
    std::filesystem::remove(config);
    const Result again = run("simulate --json " + folder.path("plan.json"));
    EXPECT_EQ(again.err, "");
    const JsonView simulated = JsonView::parse(again.out, job);
    for (const char* key : {"fits", "step_s", "layout", "devices", "hosts", "groups", "inputs",
                            "model", "launch", "settings"}) {
      EXPECT_EQ(simulated.at(key).dump(), planned.at(key).dump()) << key << job;
    }
  }
}

TEST(PlanFile, FlagsOverrideIt) {
  const TemporaryFolder folder;
  const std::string path = folder.path("plan.json");
  answer("plan --order 1,0" + founding_case + " -o " + path);
  const std::string stored = "simulate " + path;
  const std::string typed = "simulate --order 1,0" + founding_case;
  for (const char* flags :
       {" --split 20", " --split 25 --frames 33", " --split 25 --microbatches 8"}) {
    EXPECT_EQ(answer(stored + flags).at("devices").dump(),
              answer(typed + flags).at("devices").dump());
  }
  EXPECT_EQ(answer("simulate " + path + " --gpus 3xh100 --pp 3").at("layout").at("order").dump(),
            "[0,1,2]");
}

TEST(PlanFile, KeepsWhatAFlagLeavesValid) {
  const TemporaryFolder folder;
  answer(
      "simulate --model llama-3.2-1b --gpus 8xh100 --for ideal --pp 2 --tp 2 --sp on --zero 1 "
      "--shares 6,2 --schedule interleaved --chunks 2 -o " +
      folder.path("p"));
  const std::map<std::string, std::string> layouts{
      {"--seq 512", "interleaved 2 2 2 true 2 1 6"},
      {"--zero 0", "interleaved 2 2 2 true 2 0 6"},
      {"--shares 4,4", "interleaved 2 2 2 true 2 1 4"},
      {"--sp off", "interleaved 2 2 2 false 2 1 6"},
      {"--tp 1", "interleaved 2 2 1 false 2 1 6"},
      {"--chunks 3", "interleaved 2 3 2 true 2 1 6"},
      {"--schedule gpipe", "gpipe 2 1 2 true 2 1 6"},
      {"--dp 1", "interleaved 2 2 2 true 1 1 8"},
      {"--zero 3", "interleaved 2 2 2 true 2 3 4"},
      {"--schedule custom", "custom 2 1 2 true 2 1 4"}};
  for (const auto& [flags, expected] : layouts) {
    const JsonView layout = answer("simulate " + folder.path("p") + " " + flags).at("layout");
    std::vector<std::string> words;
    for (const char* key : {"schedule", "pp", "chunks", "tp", "sp", "dp", "zero", "microbatches"}) {
      words.push_back(layout.at(key).text());
    }
    EXPECT_EQ(join(words, " "), expected) << flags;
  }
}

TEST(PlanFile, KeepsItsGlobalBatchUnderAnotherLayout) {
  const TemporaryFolder folder;
  answer("plan --model llama-3.1-8b --lora 8 --gpus 4xa100-80g --dp 4 --microbatches 2 -o " +
         folder.path("p"));
  const std::string stored = "simulate " + folder.path("p");
  for (const char* flags :
       {" --dp 1", " --micro-batch 2", " --pp 2", " --split 17", " --gpus 2xh100"}) {
    EXPECT_EQ(answer(stored + flags).at("inputs").at("job").at("global_batch").text(), "8")
        << flags;
  }
}

TEST(PlanFile, ADamagedOneIsRefused) {
  const TemporaryFolder folder;
  const std::string good = run("simulate --json --split 15" + founding_case).out;
  const std::vector<std::pair<std::string, std::string>> cases{
      {good.substr(0, good.size() / 2), "not valid JSON"},
      {"[]", "an object is needed"},
      {"{}", "not a plan file"},
      {changed(good, R"("version": 1)", R"("version": 2)"), "upgrade pipeplan"},
      {changed(good, "      15\n", "      16\n"), "layout.split: this summary disagrees"},
      {changed(good, R"("tp": 1)", R"("tp": 2)"), "layout.tp: this summary disagrees"},
      {changed(good, R"("zero": 0)", R"("zero": 7)"), "layout.zero"},
      {changed(good, R"("first_layer": 15)", R"("first_layer": 14)"),
       "groups[0].stages[1]: the stage does not start"},
      {changed(good, R"("end_layer": 42)", R"("end_layer": 41)"), "41 layers"},
      {changed(good, R"("frames": 17)", R"("frames": 18)"), "4n+1"},
      {changed(good, R"("target": "diffusion-pipe")", R"("target": "x")"), "inputs.target"}};
  for (const auto& [text, message] : cases) {
    const Result result = run("simulate " + folder.write("plan.json", text));
    EXPECT_EQ(result.status, 2) << message;
    EXPECT_TRUE(contains(result.err, message));
    EXPECT_TRUE(contains(result.err, "plan.json"));
  }
}

TEST(PlanFile, BadInputLeavesAnOlderOneAlone) {
  const TemporaryFolder folder;
  const std::string path = folder.write("plan.json", "old");
  EXPECT_EQ(run("plan --split 99" + founding_case + " -o " + path).status, 2);
  EXPECT_EQ(read_text_file(path), "old");
  const Result result = run("plan" + founding_case + " -o " + folder.path("missing/plan.json"));
  EXPECT_EQ(result.status, 2);
  EXPECT_TRUE(contains(result.out, "Fits"));
  EXPECT_EQ(folder.file_count(), 1);
}

}  // namespace
}  // namespace pipeplan::testing
