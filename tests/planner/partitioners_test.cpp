#include "planner/partitioners.h"

#include "cost/profile.h"
#include "model/presets.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

template <typename Weight>
std::map<std::string, std::vector<int>> all_bounds(const JsonView& list, int stages) {
  std::vector<Weight> weights;
  for (const JsonView& weight : list.items()) {
    std::istringstream(weight.text()) >> weights.emplace_back();
  }
  return {{"deepspeed_uniform", uniform_bounds(static_cast<int>(weights.size()), stages)},
          {"deepspeed_balanced", balanced_bounds(weights, stages)},
          {"nanotron", threshold_bounds(weights, stages)}};
}

TEST(Partitioners, EqualTheOriginals) {
  SKIP_WITHOUT_REFERENCE();
  int compared = 0;
  for (const std::string& line :
       split(trim(read_text_file(reference_path("planning/baselines.jsonl"))), "\n")) {
    const JsonView test = JsonView::parse(line, "baselines.jsonl");
    const int stages = test.at("stages").integer(0, 9999);
    if (stages == 0) continue;  // --pp refuses it.
    const bool has_fractions = contains(test.at("weights").dump(), ".");
    const auto ours = has_fractions ? all_bounds<double>(test.at("weights"), stages)
                                    : all_bounds<std::int64_t>(test.at("weights"), stages);
    for (const auto& [name, bounds] : ours) {
      if (test.at(name).has("error")) continue;
      EXPECT_EQ(bounds, test.at(name).at("bounds").integers(0, 99999))
          << test.at("name").text() << " " << name;
      ++compared;
    }
  }
  EXPECT_GE(compared, 146);
}

TEST(Partitioners, KeepTheirQuirks) {
  EXPECT_EQ(balanced_bounds(std::vector<double>{2, 9, 4, 5}, 3), (std::vector{0, 2, 3, 4}));
  EXPECT_EQ(balanced_bounds(std::vector<double>{0, 1, 1, 1, 1, 0, 0}, 3),
            (std::vector{0, 3, 4, 7}));
  EXPECT_EQ(threshold_bounds(std::vector<double>(4, 1), 4), (std::vector{0, 2, 3, 4, 4}));
  EXPECT_EQ(uniform_bounds(2, 4), (std::vector{0, 1, 2, 2, 2}));
}

Profile profile_of(const char* preset, std::optional<Lora> lora = {}) {
  return estimate_profile(preset_config(preset), {.seq = 128, .lora = std::move(lora)}, {},
                          {"h100"});
}

TEST(Partitioners, SplitLlamaAsNanotronDoes) {
  // 18 and 14 blocks; 9, 9, 8 and 6.
  EXPECT_EQ(partition("threshold", profile_of("llama-3.1-8b"), {}, 2), (std::vector{19}));
  EXPECT_EQ(partition("threshold", profile_of("llama-3.1-8b"), {}, 4), (std::vector{10, 19, 27}));
  EXPECT_TRUE(has_empty_stage(partition("threshold", profile_of("llama-3.2-1b"), {}, 8), 18));
}

TEST(Partitioners, CountFrozenWeightsOnlyWhereTheTargetDoes) {
  const Profile profile = profile_of("llama-3.2-1b", Lora{8});
  // The embedding is as large as 4.3 blocks, but has no adapter.
  EXPECT_EQ(partition("parameters", profile, {}, 4), (std::vector{5, 9, 13}));
  EXPECT_EQ(partition("parameters", profile, {.partition_counts_frozen = true}, 4),
            (std::vector{3, 9, 15}));
  EXPECT_EQ(partition("type:DECODER:ignored", profile, {}, 4), (std::vector{5, 9, 13}));
}

}  // namespace
}  // namespace pipeplan::testing
