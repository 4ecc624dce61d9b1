#include <set>

#include "model/family.h"
#include "model/graph.h"
#include "model/presets.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

Job small_job(std::optional<Lora> lora = {}) {
  return {.seq = 128, .resolution = Resolution{512, 512}, .frames = 17, .lora = std::move(lora)};
}

Profile layers_of(const JsonView& config, const Job& job = small_job()) {
  Profile profile;
  for (const Layer& layer : build_graph(config, job).layers) {
    profile.layers.push_back(layer.info);
  }
  return profile;
}

JsonView config(const std::string& text) { return JsonView::parse(text, "config.json"); }

TEST(Families, CountTheReferenceParameters) {
  SKIP_WITHOUT_REFERENCE();
  const std::set<std::string> classes{
      "GPTNeoXForCausalLM", "LlamaForCausalLM",    "MistralForCausalLM",
      "MixtralForCausalLM", "Phi3ForCausalLM",     "Qwen2ForCausalLM",
      "Qwen3ForCausalLM",   "Qwen3MoeForCausalLM", "WanTransformer3DModel"};
  int counted_files = 0;
  for (const Record& row : reference_table("inputs/parameters.csv")) {
    const JsonView file = JsonView::read(reference_path("inputs/" + row.at("file")));
    if (classes.contains(row.at("class"))) {
      EXPECT_EQ(layers_of(file).parameters(), std::stoll(row.at("parameters"))) << row.at("file");
      ++counted_files;
    } else {
      EXPECT_TRUE(contains(refusal([&] { family_of(file); }), "unknown model family"))
          << row.at("file");
    }
  }
  EXPECT_EQ(counted_files, 13);
}

// The counts are those of transformers and diffusers for the same dimensions.
TEST(Presets, HaveTheirPublishedSizes) {
  const std::map<std::string, std::int64_t> sizes{
      {"wan2.1-t2v-14b", 14288491584},  {"wan2.1-t2v-1.3b", 1418996800},
      {"llama-2-7b", 6738415616},       {"llama-2-70b", 68976648192},
      {"llama-3-8b", 8030261248},       {"llama-3-70b", 70553706496},
      {"llama-3.1-8b", 8030261248},     {"llama-3.1-70b", 70553706496},
      {"llama-3.1-405b", 405853388800}, {"llama-3.2-1b", 1235814400},
      {"llama-3.2-3b", 3212749824},     {"mistral-7b-v0.1", 7241732096},
      {"mistral-7b-v0.3", 7248023552},  {"mixtral-8x7b", 46702792704},
      {"qwen2.5-7b", 7615616512},       {"qwen3-8b", 8190735360},
      {"qwen3-30b-a3b", 30532122624},   {"gemma-2-2b", 2614341888},
      {"phi-3.5-mini", 3821079552},     {"gpt2", 124439808},
      {"gpt3-175b", 174615846912},      {"gpt-neox-20b", 20554567680},
      {"opt-125m", 125239296},          {"opt-350m", 331196416}};
  EXPECT_EQ(preset_names().size(), sizes.size());
  for (const auto& [name, size] : sizes) {
    EXPECT_EQ(layers_of(preset_config(name)).parameters(), size) << name;
  }
}

TEST(Families, AMissingKeyTakesTheFamilysDefault) {
  EXPECT_EQ(layers_of(config(R"({"model_type": "llama"})")).parameters(), 6738415616);
  EXPECT_EQ(layers_of(config(R"({"model_type": "llama", "head_dim": null})")).parameters(),
            6738415616);
  EXPECT_EQ(layers_of(config(R"({"_class_name": "WanTransformer3DModel"})")).parameters(),
            14288491584);
  // Mistral has 8 key heads by default, but as many as query heads if the key is null.
  EXPECT_EQ(
      layers_of(config(R"({"model_type": "mistral", "num_key_value_heads": null})")).parameters(),
      7241732096 + std::int64_t{32} * 2 * 4096 * 3072);
}

TEST(Families, RefuseWhatTheyCannotDescribe) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model_type": "mamba"})", "model_type: unknown model family 'mamba'"},
      {R"({"hidden_size": 4096})", "no model_type"},
      {R"({"model_type": "llama", "hidden_size": 1000})", "not a multiple of num_attention_heads"},
      {R"({"model_type": "llama", "num_hidden_layers": 0})",
       "num_hidden_layers: '0' is out of range"},
      {R"({"model_type": "llama", "hidden_act": "mish"})", "hidden_act: 'mish'"},
      {R"({"model_type": "llama", "head_dim": 16777216, "num_attention_heads": 16777216})",
       "elements"},
      {R"({"model_type": "mixtral", "num_experts_per_tok": 9})", "more than num_local_experts"},
      {R"({"_class_name": "WanModel", "model_type": "i2v"})", "other than text-to-video"}};
  for (const auto& test : cases) {
    EXPECT_TRUE(contains(refusal([&] { layers_of(config(test.first)); }), test.second));
  }
}

TEST(Lora, CountsItsParameters) {
  const auto count = [](const char* preset, const Lora& lora) {
    return layers_of(preset_config(preset), small_job(lora)).trainable_parameters();
  };
  // As diffusion-pipe prints it, in its issue 342.
  EXPECT_EQ(count("wan2.1-t2v-14b", {32}), 153354240);
  EXPECT_EQ(count("mistral-7b-v0.1", {16, {"q", "k", "v", "o"}}), 32 * 16 * (2 * 8192 + 2 * 5120));
  EXPECT_EQ(count("mistral-7b-v0.1", {16, {"q_proj", "self_attn.v_proj"}}),
            32 * 16 * (8192 + 5120));
  EXPECT_EQ(count("gpt2", {8, {"c_attn"}}), 12 * 8 * (768 + 2304));
  EXPECT_EQ(count("gpt2", {8, {"lm_head"}}), 8 * (768 + 50257));
  EXPECT_TRUE(contains(refusal([&] {
                         count("llama-2-7b", {8, {"q_prj"}});
                       }),
                       "did you mean 'q_proj'"));
}

TEST(Wan, HasATokenForEachPatchOfTheLatent) {
  Job job = small_job();
  job.resolution = {832, 480};
  job.frames = 81;
  const Graph graph = build_graph(preset_config("wan2.1-t2v-14b"), job);
  ASSERT_EQ(graph.layers.size(), 42);
  const TensorId output = graph.operators[graph.layers[1].end - 1].outputs[0];
  EXPECT_EQ(graph.tensors[output].type.shape, (Shape{1, 32760, 5120}));
}

}  // namespace
}  // namespace pipeplan::testing
