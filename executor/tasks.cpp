#include "executor/tasks.h"

#include "executor/weight_files.h"

namespace pipeplan {

Filler initial_weights(const Workplace& place, bool stirs_adapters) {
  const TrainingOptions& options = place.order.training;
  Filler random = random_filler(place.graph(), options.seed, stirs_adapters);
  if (options.init.empty()) return random;
  return [&graph = place.graph(), random, files = std::make_shared<TensorFiles>(options.init)](
             const Weight& weight, const at::Tensor& destination) {
    if (weight.spec.is_adapter()) return random(weight, destination);
    read_weight(*files, graph, weight, "", destination);
  };
}

RankReport memory_report(const Device& device) {
  const MemoryPeak peak = device.peak();
  return {device.name(), peak.tensors, peak.whole_device.value_or(Bytes{})};
}

void send_report(const Workplace& place, const RankReport& own, JobReport report) {
  for (const std::string& bytes : place.mesh.gather(encode(own))) {
    report.ranks.push_back(decode<RankReport>(bytes));
  }
  if (place.mesh.rank() == 0) place.pulse.send(EventKind::report, encode(report));
}

}  // namespace pipeplan
