#include <benchmark/benchmark.h>

#include "analysis/answer.h"
#include "frameworks/framework.h"
#include "model/presets.h"
#include "planner/search.h"

namespace pipeplan {
namespace {

Request wan(const char* gpus, int frames = 17) {
  return {.model = load_model("wan2.1-t2v-14b", ""),
          .job = {.frames = frames, .lora_rank = 32},
          .cluster = {.gpus = gpus},
          .target = diffusion_pipe_framework().target};
}

Request llama(const char* model, const char* gpus, int global_batch) {
  return {.model = load_model(model, ""),
          .job = {.seq = 4096, .global_batch = global_batch},
          .cluster = {.gpus = gpus},
          .target = native_framework().target};
}

void search_alone(benchmark::State& state, const Request& request) {
  const Problem problem(resolve(request).question);
  SearchResult result;
  for ([[maybe_unused]] auto iteration : state) result = search(problem, {});
  state.SetLabel(name_of(result.status));
}

// With the estimate, the baselines, the reasons and any remedies.
void whole_answer(benchmark::State& state, const Request& request) {
  Status status = Status::unknown;
  for ([[maybe_unused]] auto iteration : state) status = find_plan(request).status;
  state.SetLabel(name_of(status));
}

constexpr auto ms = benchmark::kMillisecond;

BENCHMARK_CAPTURE(whole_answer, founding_case, wan("rtx4080,rtx4090"))->Unit(ms);
BENCHMARK_CAPTURE(whole_answer, nothing_fits, wan("rtx4080,rtx4090", 241))->Unit(ms);
BENCHMARK_CAPTURE(search_alone, founding_case, wan("rtx4080,rtx4090"))->Unit(ms);
BENCHMARK_CAPTURE(search_alone, four_unlike_cards, wan("rtx3090,rtx4080,rtx4090,rtx5090"))
    ->Unit(ms);
BENCHMARK_CAPTURE(search_alone, eight_unlike_cards,
                  wan("rtx3060,rtx3080,rtx3090,rtx4070,rtx4080,rtx4090,rtx5080,rtx5090"))
    ->Unit(ms);
BENCHMARK_CAPTURE(search_alone, llama_8b_on_two_types,
                  llama("llama-3.1-8b", "4xa100-40g,4xh100", 32))
    ->Unit(ms);
BENCHMARK_CAPTURE(search_alone, llama_70b_on_four_nodes, llama("llama-3-70b", "32xh100", 128))
    ->Unit(ms);

}  // namespace
}  // namespace pipeplan
