#include "store/identity.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/stored.h"
#include "store/safetensors.h"

namespace pipeplan {
namespace {

std::string digest(std::string_view text) { return fmt::format("{:016x}", stable_hash(text)); }

// From the size and three windows of each file, since reading all could take an hour.
std::string content_of(const std::string& path, const char* if_none) {
  constexpr std::size_t window = 1 << 14;
  if (path.empty()) return if_none;
  std::string samples;
  for (const std::string& name : tensor_files_at(path)) {
    const MappedFile file(name);
    const std::string_view bytes = file.bytes();
    samples += std::to_string(bytes.size());
    for (const std::size_t start :
         {std::size_t{0}, bytes.size() / 2, bytes.size() - std::min(window, bytes.size())}) {
      samples += bytes.substr(start, window);
    }
  }
  return "files " + digest(samples);
}

}  // namespace

int held_out_samples(const Job& job, const TrainingOptions& options) {
  return options.eval_samples < 0 ? job.global_batch : options.eval_samples;
}

Identity run_identity(const Assignment& assignment, const TrainingOptions& options) {
  Job job = assignment.stored.job;
  job.micro_batch = job.eval_micro_batch = 1;
  Identity parts{{"job", job_json(job).dump()},
                 {"model", digest(assignment.stored.model.config.value().dump())},
                 {"--seed", std::to_string(options.seed)},
                 {"--init", content_of(options.init, "random")},
                 {"--data", content_of(options.data, "synthetic")}};
  if (!options.data.empty()) {
    const int withheld = options.eval_data.empty() ? held_out_samples(job, options) : 0;
    parts["--eval-samples"] = fmt::format("{} from --data", withheld);
  }
  if (job.lora) {
    parts["--lora-alpha"] =
        fmt::format("{}", options.lora_alpha > 0 ? options.lora_alpha : job.lora->rank);
  }
  return parts;
}

std::string optimizer_flags(const TrainingOptions& options) {
  return fmt::format("--lr {} --warmup {}{} --betas {},{} --weight-decay {} --clip {}",
                     options.learning_rate, options.warmup, options.cosine ? " --cosine" : "",
                     options.beta1, options.beta2, options.weight_decay, options.clip);
}

Identity job_identity(const Assignment& assignment, const Order& order) {
  const TrainingOptions& options = order.training;
  const Job& job = assignment.stored.job;
  const bool trains = order.task == Task::train;
  Identity parts = run_identity(assignment, options);
  parts["command"] = trains ? "run" : "validate";
  parts["layout"] =
      fmt::format("{} --micro-batch {} --eval-micro-batch {}", flags_of(assignment.stored.plan),
                  job.micro_batch, job.eval_micro_batch);
  parts["--eval-data"] = content_of(options.eval_data, "none");
  parts["flags"] =
      trains ? fmt::format("{} --steps {} --eval-samples {} --eval-every {} --save-every {}{}",
                           optimizer_flags(options), options.steps, held_out_samples(job, options),
                           options.eval_every, options.save_every,
                           options.out.empty() ? " --no-save" : "")
             : fmt::format("--steps {}{}", order.validation.steps,
                           order.validation.reference_rank < 0 ? " --no-reference" : "");
  return parts;
}

}  // namespace pipeplan
