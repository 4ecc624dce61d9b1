#include "cost/measured.h"

#include <fmt/core.h>

#include <set>

#include "core/gpu_catalog.h"
#include "model/family.h"
#include "model/signature.h"

namespace pipeplan {
namespace {

std::string shape_of(const Job& job) {
  std::string text = job.seq ? fmt::format("--seq {}", *job.seq)
                             : fmt::format("--resolution {} --frames {}",
                                           format_resolution(job.resolution.value_or(Resolution{})),
                                           job.frames.value_or(1));
  text += " --weights " + name_of(job.weights);
  if (job.compute != job.weights) text += " (in " + name_of(job.compute) + ")";
  if (job.lora) text += fmt::format(" --lora {}", job.lora->rank);
  if (job.lora && !job.lora->targets.empty()) {
    text += " --lora-targets " + printable(join(job.lora->targets, ","));
  }
  return text;
}

std::vector<std::string> signatures_of(const JsonView& config, Job job) {
  job.micro_batch = 1;
  return layer_signatures(build_graph(config, job));
}

void take(const LayerMeasurement& measurement, const Question& question, LayerCost& cost) {
  // The share of the backward that can wait is the measured one, or else the estimated one.
  Duration part = cost.weight_gradient;
  Duration whole = cost.backward;
  if (measurement.input_gradient && measurement.weight_gradient) {
    part = measurement.weight_gradient->median;
    whole = part + measurement.input_gradient->median;
  }
  cost.weight_gradient = from_seconds(to_seconds(measurement.backward.median) * to_seconds(part) /
                                      to_seconds(std::max(whole, Duration{1})));
  cost.forward = measurement.forward.median;
  cost.backward = measurement.backward.median;
  if (question.job.optimizer == Optimizer::adamw) {
    cost.state.optimizer = measurement.optimizer.median;
  }
  if (!measurement.memory || !question.target.is_executor || question.operators) return;
  cost.memory.saved = std::max(measurement.memory->saved, cost.memory.saved_input);
  cost.memory.forward_working = measurement.memory->forward_working;
  cost.memory.backward_working = measurement.memory->backward_working;
}

void scale(LayerCost& cost, double factor) {
  for (Duration* time :
       {&cost.forward, &cost.backward, &cost.weight_gradient, &cost.state.optimizer}) {
    *time = from_seconds(to_seconds(*time) * factor);
  }
}

// False if nothing was measured on this type.
bool apply_to(GpuProfile& gpu, const std::string& type, const Question& question,
              const Measurements& measurements) {
  double measured_s = 0;
  double estimated_s = 0;
  std::vector<LayerCost*> unmeasured;
  for (int i = 0; i < std::ssize(gpu.layers); ++i) {
    LayerCost& cost = gpu.layers[i];
    const LayerMeasurement* found = measurements.find(type, i, question.job.micro_batch);
    if (found != nullptr && found->fits) {
      estimated_s += to_seconds(cost.forward + cost.backward);
      take(*found, question, cost);
      measured_s += to_seconds(cost.forward + cost.backward);
      continue;
    }
    unmeasured.push_back(&cost);
    if (found != nullptr) {  // It needs more than the room that it had.
      const Bytes rest = found->room + Bytes{1} - cost.state.resident.total() - cost.memory.saved;
      cost.memory.backward_working = std::max(cost.memory.backward_working, rest);
    }
  }
  if (estimated_s == 0) return false;
  for (LayerCost* cost : unmeasured) scale(*cost, measured_s / estimated_s);
  if (const StateCost& first = gpu.layers.front().state;
      gpu.tied_copy && first.gradients > Bytes{}) {
    gpu.tied_copy->optimizer = from_seconds(
        to_seconds(first.optimizer) * gpu.tied_copy->gradients.real() / first.gradients.real());
  }
  return true;
}

}  // namespace

std::optional<InputError> mismatch(const Measurements& measurements, const JsonView& config,
                                   const Job& job) {
  const bool is_same_shape = shape_of(measurements.job) == shape_of(job);
  const bool is_same_config = measurements.config.dump() == config.dump();
  if (is_same_shape && is_same_config) return std::nullopt;
  if (signatures_of(measurements.config, measurements.job) == signatures_of(config, job)) {
    return std::nullopt;
  }
  if (is_same_shape || family_of(measurements.config).name != family_of(config).name) {
    return InputError(measurements.file,
                      "this is a profile of another model, " + quote(measurements.model_name),
                      "profile this model, into a file of its own");
  }
  return InputError(
      measurements.file,
      fmt::format("it was measured with {}, not {}", shape_of(measurements.job), shape_of(job)),
      "profile this job, into a file of its own, or use the flags that it was measured with");
}

void merge(std::optional<Measurements>& all, const Measurements& more) {
  if (!all) all = Measurements{more.file, more.model_name, more.config, more.job};
  if (const std::optional<InputError> error = mismatch(more, all->config, all->job)) throw *error;
  for (const LayerMeasurement& layer : more.layers) all->add(layer);
}

std::vector<std::string> check_measurements(const Question& question) {
  if (!question.model.measured || !question.model.config) return {};
  const Measurements& measurements = *question.model.measured;
  const Job& job = question.job;
  if (const auto error = mismatch(measurements, *question.model.config, job)) throw *error;

  std::set<std::string> held;
  std::set<std::string> timed;
  for (const LayerMeasurement& layer : measurements.layers) {
    held.insert(fmt::format("{} at {}", printable(layer.gpu), layer.micro_batch));
    if (layer.micro_batch == job.micro_batch) timed.insert(layer.gpu);
  }
  std::vector<std::string> warnings;
  const std::vector<std::string> types = question.cluster.types();
  for (const std::string& type : types) {
    if (!timed.contains(type)) {
      warnings.push_back("the profile has nothing for " + quote(type) + ", which is estimated");
    }
  }
  if (warnings.size() == types.size()) {
    throw InputError(
        measurements.file,
        fmt::format("it has none of these GPUs at a micro-batch of {}, only: {}", job.micro_batch,
                    join(std::vector(held.begin(), held.end()))),
        fmt::format("add it with `pipeplan profile --micro-batch {}`", job.micro_batch));
  }
  if (!question.target.is_executor) {
    warnings.push_back("the profile timed pipeplan's own kernels; those of " +
                       question.target.name + " may be slower, and its memory is estimated");
  }
  return warnings;
}

void apply_measurements(const Question& question, Profile& profile) {
  const ModelSource& model = question.model;
  // A remedy that changes the job is estimated.
  const bool applies =
      model.measured && model.config && !mismatch(*model.measured, *model.config, question.job);
  for (auto& [type, gpu] : profile.by_gpu) {
    if (applies && apply_to(gpu, type, question, *model.measured)) {
      profile.origin = Origin::measured;
    } else if (find_gpu(type) == nullptr) {
      throw InputError("--gpus", quote(type) + " is neither in the catalog nor in a profile",
                       suggest_gpu(type) + ", or run `pipeplan profile` on it");
    }
  }
}

}  // namespace pipeplan
