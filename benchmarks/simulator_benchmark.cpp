#include <benchmark/benchmark.h>

#include "schedule/generators.h"
#include "schedule/lowering.h"
#include "simulator/engine.h"

namespace pipeplan {
namespace {

// An uneven 1F1B pipeline of so many stages, micro-batches and identical replicas.
void simulate_pipeline(benchmark::State& state, Transfer transfer) {
  using std::chrono::microseconds;
  const auto stages = static_cast<int>(state.range(0));
  const auto microbatches = static_cast<int>(state.range(1));
  const Program program =
      lower(make_schedule(ScheduleKind::one_f_one_b, stages, microbatches), transfer);
  const Link link{gigabytes_per_second(25), microseconds(10)};
  Pipeline pipeline{.program = &program, .links = std::vector(stages - 1, link), .tied_link = link};
  for (int stage = 0; stage < stages; ++stage) {
    const microseconds forward(9000 + 700 * (stage % 5));
    pipeline.stages.push_back(
        {forward, 2 * forward, forward, mebibytes(32), mebibytes(32), gibibytes(1)});
  }
  const Deployment deployment{
      {pipeline}, static_cast<int>(state.range(2)), std::vector(stages, link), transfer};
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(simulate_step_time(deployment));
  }
  state.SetItemsProcessed(state.iterations() * 2 * stages * microbatches);
}

void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"stages", "microbatches", "replicas"})
      ->Args({2, 4, 1})
      ->Args({16, 64, 8})
      ->Args({16, 640, 8})
      ->Args({16, 64, 80})
      ->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(simulate_pipeline, overlapped, Transfer::overlapped)->Apply(sizes);
BENCHMARK_CAPTURE(simulate_pipeline, blocking, Transfer::blocking)->Apply(sizes);

}  // namespace
}  // namespace pipeplan
