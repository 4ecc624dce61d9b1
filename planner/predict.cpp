#include "planner/predict.h"

#include "schedule/generators.h"
#include "schedule/lowering.h"
#include "simulator/ledger.h"

namespace pipeplan {
namespace {

DevicePrediction predict_device(const StageCost& cost, const std::vector<Instruction>& program,
                                const std::vector<Span>& spans) {
  const MemoryPeaks peaks = trace_memory(program, cost.memory);
  DevicePrediction device{.in_flight = peaks.in_flight,
                          .forward = cost.timing.forward,
                          .backward = cost.timing.backward};
  for (const auto& [phase, use] : peaks.by_phase) {
    device.phase_peaks[phase] = use.total();
    if (use.total() > device.peak.total()) {
      device.peak = use;
      device.peak_phase = phase;
    }
  }
  for (const Span& span : spans) {
    const Step step = span.instruction.step;
    if (step == Step::forward || step == Step::backward || step == Step::optimizer) {
      device.busy += span.end - span.start;
    }
  }
  return device;
}

}  // namespace

Deployment deploy(const Placement& placement, const Program& program, Transfer transfer) {
  Deployment deployment{
      .replicas = placement.replicas(), .rings = placement.rings(), .transfer = transfer};
  for (const Placement::Group& group : placement.groups()) {
    deployment.pipelines.push_back({.program = &program,
                                    .stages = std::vector<StageTiming>(group.kinds.size()),
                                    .links = group.links,
                                    .tied_link = group.tied_link});
  }
  return deployment;
}

Outcome predict(const Problem& problem, const Plan& plan, Trace* timeline) {
  const int stages = plan.stage_count();
  const std::vector<int> order = plan.gpu_order();
  const Placement placement(problem, order, stages);
  const int replicas = placement.replicas();
  const Transfer transfer = problem.target().transfer;
  const Program program =
      lower(make_schedule(plan.schedule, stages, plan.microbatches()), transfer);

  Deployment deployment = deploy(placement, program, transfer);
  std::vector<StageCost> costs;  // In the order of the trace's ranks.
  for (std::size_t group = 0; group < placement.groups().size(); ++group) {
    for (int index = 0; index < stages; ++index) {
      const Stage& stage = plan.stages()[index];
      const int kind = placement.groups()[group].kinds[index];
      costs.push_back(stage_cost(problem.question, problem.profile,
                                 problem.setting(kind, stage.memory, replicas > 1),
                                 stage.first_layer, stage.end_layer));
      deployment.pipelines[group].stages[index] = costs.back().timing;
    }
  }
  const Trace trace = simulate(deployment);
  std::vector<DevicePrediction> simulated;
  simulated.reserve(costs.size());
  for (std::size_t rank = 0; rank < costs.size(); ++rank) {
    simulated.push_back(
        predict_device(costs[rank], program.by_rank[rank % stages], trace.by_rank[rank]));
  }

  Prediction prediction{.step = trace.step};
  if (timeline != nullptr) *timeline = {trace.step};
  std::map<int, Bytes> host_peaks;
  for (int rank = 0; rank < std::ssize(order); ++rank) {
    const int stage = rank / replicas;
    const int like = placement.group_of(rank % replicas) * stages + stage;
    DevicePrediction& device = prediction.devices.emplace_back(simulated[like]);
    if (timeline != nullptr) timeline->by_rank.push_back(trace.by_rank[like]);
    device.gpu = order[rank];
    device.stage = stage;
    device.replica = rank % replicas;
    device.limit = problem.kinds[problem.kind_of[device.gpu]].limit;
    if (const Bytes host = costs[like].memory.host; host > Bytes{}) {
      host_peaks[problem.cluster().gpus[device.gpu].node] += host;
    }
  }
  for (const auto& [node, peak] : host_peaks) {
    prediction.hosts.push_back({node, peak, problem.cluster().nodes[node].host_memory});
  }
  return {plan, prediction};
}

}  // namespace pipeplan
