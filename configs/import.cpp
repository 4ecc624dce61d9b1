#include "configs/import.h"

#include <fmt/core.h>

#include <filesystem>

#include "configs/importers.h"
#include "core/files.h"
#include "core/quantity.h"
#include "core/stored.h"
#include "frameworks/framework.h"
#include "planner/pins.h"

namespace pipeplan {
namespace {

bool has_any(const ConfigFile& file, std::initializer_list<const char*> keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return file.has(key); });
}

ImportedConfig import_by_content(ConfigFile& file, bool has_model) {
  const Syntax syntax = file.syntax();
  if (syntax == Syntax::toml && file.has("model.type")) {
    return import_diffusion_pipe(file, has_model);
  }
  if (syntax == Syntax::yaml && has_any(file, {"parallelism", "tokens"})) {
    return import_nanotron(file, has_model);
  }
  if (syntax == Syntax::shell &&
      has_any(file, {"num-layers", "micro-batch-size", "global-batch-size",
                     "pipeline-model-parallel-size"})) {
    return import_megatron(file, has_model);
  }
  if (has_any(file, {"plugin", "pp_size", "parallel", "NUM_MICRO_BATCHES"})) {
    return import_colossalai(file);
  }
  if (syntax == Syntax::json &&
      has_any(file, {"train_batch_size", "train_micro_batch_size_per_gpu",
                     "gradient_accumulation_steps", "zero_optimization"})) {
    return import_deepspeed(file);
  }
  std::string fix =
      "give diffusion-pipe's .toml, DeepSpeed's .json, a script with Megatron-LM's flags, "
      "Nanotron's .yaml, ColossalAI's .py or a plan";
  if (has_any(file, {"model_type", "_class_name"})) fix = "this is a model: give it with --model";
  if (has_any(file, {"resolutions", "directory"})) {
    fix = "this is a dataset: give the config that names it";
  }
  throw InputError(printable(file.path()), "it has no training settings that pipeplan reads", fix);
}

template <typename Value>
void keep_or_take(std::optional<Value>& value, const std::optional<Value>& other) {
  if (!value) value = other;
}

// Whether --order, if it is given, lists whole replicas of the file's pipeline.
bool order_suits(const Pins& file, const Pins& flags) {
  if (!flags.gpu_order) return true;
  if (!file.stages) return false;
  const Pins teams{.tensor = flags.tensor.empty() ? file.tensor : flags.tensor,
                   .context = flags.context ? flags.context : file.context};
  const std::int64_t each = replica_gpus(teams, *file.stages);
  const std::int64_t listed = std::ssize(*flags.gpu_order);
  const std::optional<int> replicas = flags.replicas ? flags.replicas : file.replicas;
  return replicas ? listed == each * *replicas : listed % each == 0;
}

// A flag that changes the pipeline's shape drops the file's cuts, which were made for the old one.
Pins overridden(Pins file, const Pins& flags) {
  Pins pins = flags;
  if (flags.schedule && !flags.chunks && flags.schedule != file.schedule) file.chunks.reset();
  if (flags.chunks && !flags.schedule) file.schedule.reset();
  const bool keeps_ranks =
      flags.stages.value_or(file.stages.value_or(0)) == file.stages.value_or(0) && !flags.split &&
      order_suits(file, flags);
  const bool keeps_stages = keeps_ranks && !flags.chunks && !flags.schedule;
  if (!flags.split && !flags.partition) {
    if (keeps_stages ||
        (keeps_ranks && !file.chunks && flags.schedule && is_plain(*flags.schedule))) {
      pins.split = file.split;
    }
    pins.partition = file.partition;
  }
  if (keeps_ranks) {
    pins.stages = file.stages;
    keep_or_take(pins.swapped_blocks, file.swapped_blocks);
  }
  if (keeps_ranks && flags.tensor.empty() && !flags.context) {
    keep_or_take(pins.replicas, file.replicas);
  }
  keep_or_take(pins.schedule, file.schedule);
  keep_or_take(pins.chunks, file.chunks);
  keep_or_take(pins.context, file.context);
  keep_or_take(pins.expert, file.expert);
  keep_or_take(pins.zero, file.zero);
  if (pins.tensor.empty()) pins.tensor = file.tensor;
  if (!pins.tensor.empty() && pins.tensor.front() > 1) keep_or_take(pins.sequence, file.sequence);
  if (pins.offload.empty()) pins.offload = file.offload;
  if (pins.recompute.empty() && !file.recompute.empty()) {
    pins.recompute = keeps_stages ? file.recompute : std::vector{std::ranges::max(file.recompute)};
  }
  return pins;
}

// Every framework makes replicas of the GPUs that one does not take.
void settle_replicas(Pins& layout, int gpus, std::vector<std::string>& assumptions) {
  if (!layout.stages && layout.split) {
    layout.stages =
        std::max(1, static_cast<int>(layout.split->size() + 1) / layout.chunks.value_or(1));
  }
  if (layout.gpu_order) gpus = static_cast<int>(layout.gpu_order->size());
  const std::int64_t team =
      std::int64_t{layout.tensor.empty() ? 1 : layout.tensor.front()} * layout.context.value_or(1);
  const auto share_of = [&](int ways) { return std::max(1, static_cast<int>(gpus / team / ways)); };
  if (!layout.stages) {
    layout.stages = share_of(layout.replicas.value_or(1));
    assumptions.push_back(counted(*layout.stages, "stage") + " in the config's own layout");
  }
  if (!layout.replicas) layout.replicas = share_of(*layout.stages);
}

void settle_global_batch(JobRequest& job, const JobRequest& file, int replicas,
                         const std::string& path) {
  if (job.global_batch && job.microbatches) return;
  keep_or_take(job.micro_batch, file.micro_batch);
  if (!job.microbatches) keep_or_take(job.global_batch, file.global_batch);
  const std::optional<int> each = job.microbatches ? job.microbatches : file.microbatches;
  if (job.global_batch || !each) return;
  const double batch = 1.0 * job.micro_batch.value_or(1) * *each * replicas;
  if (batch > limits::batch) {
    throw InputError(printable(path),
                     fmt::format("a batch of {:.0f} is over the limit of {}", batch,
                                 format_count(limits::batch)),
                     "lower it, or give --global-batch");
  }
  job.global_batch = static_cast<int>(batch);
  job.microbatches.reset();
}

ImportedConfig import_plan(const StoredPlan& stored, Request& request) {
  Request copy = request;
  copy.pins = {};
  fill_from_plan(copy, stored);
  ImportedConfig result{stored.target, stored.model, copy.job, copy.pins};
  copy.pins = request.pins;
  copy.job = request.job;
  request = copy;
  return result;
}

void simulate_as_stored(Request& request, const StoredPlan& stored, const std::string& path,
                        bool keeps_target) {
  if (!keeps_target) request.target = find_framework(stored.target, printable(path)).target;
  fill_from_plan(request, stored);
  request.current = {path, stored.target, request.pins};
}

}  // namespace

bool is_plan_file(const std::string& path) {
  return syntax_of(path) == Syntax::json &&
         has_format(JsonView::read(path, RepeatedKeys::last_wins), plan_format);
}

std::optional<Optimizer> imported_optimizer(ConfigFile& file, const std::string& key) {
  const std::string name = lowercase(file.text(key));
  if (name.empty()) return std::nullopt;
  if (name == "adam" || name == "fusedadam") return Optimizer::adamw;
  for (const auto& [optimizer, known] : names_of(Optimizer{})) {
    if (known == name) return optimizer;
  }
  file.warn(key, quote(name) + " is not modelled, so AdamW's state is counted: see --optimizer");
  return std::nullopt;
}

std::optional<DType> imported_type(ConfigFile& file, const std::string& key) {
  const std::optional<JsonView> value = file.take(key);
  if (!value) return std::nullopt;
  const std::string name = value->text();
  return name.starts_with("float8") ? DType::float8 : value->named<DType>();
}

std::optional<std::string> path_beside(const ConfigFile& file, const std::string& path) {
  std::error_code ignored;
  for (const std::filesystem::path& candidate :
       {std::filesystem::path(path), std::filesystem::path(file.path()).parent_path() / path}) {
    if (!path.empty() && std::filesystem::exists(candidate, ignored)) return candidate;
  }
  return std::nullopt;
}

void fill_from_config(Request& request, const std::string& path, bool keeps_target,
                      bool is_simulated) {
  CurrentSetup current{path};
  ImportedConfig file;
  if (is_plan_file(path)) {
    const StoredPlan stored = read_plan(JsonView::read(path));
    if (is_simulated) return simulate_as_stored(request, stored, path, keeps_target);
    file = import_plan(stored, request);
  } else {
    ConfigFile config(path);
    file = import_by_content(config, request.model.has_value());
    current.warnings = config.warnings;
  }
  current.framework = file.target;
  current.assumptions = file.assumptions;
  if (!keeps_target) request.target = find_framework(file.target, printable(path)).target;
  keep_or_take(request.model, file.model);
  if (!request.model) {
    throw InputError(printable(path), "it does not say which model is trained",
                     "add --model, with a preset or the model's config.json");
  }
  if (file.stage_blocks.size() > 1) {
    std::vector<int>& split =
        file.layout.split.emplace(file.stage_blocks.begin(), file.stage_blocks.end() - 1);
    ++split.front();  // The embedding.
    std::partial_sum(split.begin(), split.end(), split.begin());
  }
  if (file.layout.stages == 1) {  // A schedule is named in many a config that has no pipeline.
    file.layout.schedule.reset();
    file.layout.chunks.reset();
    file.layout.partition.reset();
    file.layout.split.reset();
  }
  const bool leaves_shape_open = !file.layout.stages;
  current.layout = is_simulated ? overridden(file.layout, request.pins) : file.layout;
  if (leaves_shape_open) {
    keep_or_take(current.layout.stages, request.pins.stages);
    keep_or_take(current.layout.replicas, request.pins.replicas);
  }
  settle_replicas(current.layout, listed_gpus(request.cluster), current.assumptions);

  JobRequest& job = request.job;
  if (request.model->config) {
    keep_or_take(job.seq, file.job.seq);
    keep_or_take(job.resolution, file.job.resolution);
    keep_or_take(job.frames, file.job.frames);
    keep_or_take(job.lora_rank, file.job.lora_rank);
    keep_or_take(job.lora_targets, file.job.lora_targets);
    keep_or_take(job.optimizer, file.job.optimizer);
  }
  keep_or_take(job.weights, file.job.weights);
  keep_or_take(job.eval_micro_batch, file.job.eval_micro_batch);
  settle_global_batch(job, file.job,
                      request.pins.replicas.value_or(current.layout.replicas.value_or(1)), path);
  if (is_simulated) request.pins = current.layout;
  request.current = current;
}

}  // namespace pipeplan
