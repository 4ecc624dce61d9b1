#include <fmt/core.h>

#include "frameworks/common.h"
#include "frameworks/launch_lines.h"
#include "model/registry.h"

// Written from tdrussell/diffusion-pipe at 8f83dbf25d03, which pins DeepSpeed 0.18.4.
namespace pipeplan {
namespace {

std::string evaluation_line(const Job& job) {
  return fmt::format("eval_micro_batch_size_per_gpu = {}", job.eval_micro_batch);
}

std::vector<std::string> config_lines(const Question& question, const Plan& plan) {
  const Job& job = question.job;
  std::vector<std::string> lines{fmt::format("pipeline_stages = {}", plan.stage_count())};
  if (plan.stage_count() > 1) {
    lines.emplace_back("partition_method = 'manual'");
    lines.push_back(fmt::format("partition_split = [{}]", join(plan.split())));
  } else {
    lines.push_back(fmt::format("blocks_to_swap = {}", plan.swapped_blocks()));
  }
  lines.push_back(fmt::format("micro_batch_size_per_gpu = {}", job.micro_batch));
  if (job.eval_micro_batch != job.micro_batch) lines.push_back(evaluation_line(job));
  lines.push_back(fmt::format("gradient_accumulation_steps = {}", plan.microbatches()));
  lines.push_back(
      fmt::format("activation_checkpointing = {}", plan.recompute().front() == Recompute::full));
  if (!question.model.config) return lines;

  // These belong in tables that the config already has, and TOML forbids opening one twice.
  lines.push_back(fmt::format(
      "# With [model] dtype = '{}'{}; {}; [optimizer] type = '{}'", torch_name(job.compute),
      job.weights == DType::float8 ? ", transformer_dtype = 'float8'" : "",
      job.lora ? fmt::format("[adapter] rank = {}", job.lora->rank) : "no [adapter]",
      name_of(job.optimizer)));
  return lines;
}

std::vector<std::string> launch_lines(const Cluster& cluster, const std::vector<int>& order) {
  const std::vector<RankRun> runs = rank_runs(cluster, order);
  const std::string variables = cuda_environment(cluster, order);
  const std::string arguments = "--deepspeed --config config.toml";
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::string devices = join(runs[i].devices, ",");
    if (cluster.nodes.size() > 1) {
      lines.push_back(
          fmt::format("# On node {} ({}):", runs[i].node, host_name(cluster, runs[i].node)));
    }
    if (runs.size() == 1 && std::ranges::is_sorted(runs[i].devices)) {
      lines.push_back(variables + " \\");
      lines.push_back(
          fmt::format("  deepspeed --include localhost:{} train.py {}", devices, arguments));
      break;
    }
    // The deepspeed launcher sorts the cards, and torchrun does not. But train.py picks its card by
    // --local_rank, which torchrun does not pass, and always looks for the others on port 29500.
    lines.push_back(fmt::format("{} CUDA_VISIBLE_DEVICES={} \\", variables, devices));
    if (runs.size() > 1) {
      lines.push_back(fmt::format("  torchrun --nnodes={} --node_rank={} --master_addr={} \\",
                                  runs.size(), i, shell_word(host_name(cluster, runs[0].node))));
    }
    lines.push_back(fmt::format("  {}--nproc_per_node={} --master_port=29500 --no-python \\",
                                runs.size() > 1 ? "" : "torchrun ", runs[i].devices.size()));
    lines.push_back(fmt::format(
        "  sh -c 'exec python train.py --local_rank=$LOCAL_RANK \"$@\"' - {}", arguments));
  }
  return lines;
}

Settings diffusion_pipe_settings(const Question& question, const Plan& plan) {
  return {.destination = "Paste above the first [table] of diffusion-pipe's config.toml",
          .lines = config_lines(question, plan),
          .launch = launch_lines(question.cluster, plan.gpu_order())};
}

FileKeys diffusion_pipe_keys(const Question& question, const Plan& plan, const std::string& text) {
  const Job& job = question.job;
  FileKeys keys{config_lines(question, plan),
                {"partition_method = 'parameters'", "blocks_to_swap = 0"}};
  if (plan.stage_count() == 1 && plan.swapped_blocks() == 0) {
    std::erase(keys.set, keys.reset.back());
  }
  // Unsloth's is checkpointing too, and sizes for each resolution or for images are the user's own.
  const auto is_kept = [&](const std::string& start, const std::string& mark) {
    return std::ranges::any_of(split(text, "\n"), [&](const std::string& line) {
      return line.starts_with(start) &&
             line.substr(0, line.find('#')).find(mark) != std::string::npos;
    });
  };
  if (is_kept("activation_checkpointing", "unsloth")) {
    std::erase(keys.set, "activation_checkpointing = true");
  }
  if (is_kept("micro_batch_size_per_gpu", "[") || is_kept("image_micro_batch_size_per_gpu", "=")) {
    std::erase(keys.set, fmt::format("micro_batch_size_per_gpu = {}", job.micro_batch));
    keys.notes.push_back(
        fmt::format("the micro-batch sizes are left as they were: the largest bucket's must be {}",
                    job.micro_batch));
  }
  if (is_kept("eval_micro_batch_size_per_gpu", "[")) {
    std::erase(keys.set, evaluation_line(job));
  } else if (job.eval_micro_batch == job.micro_batch && is_kept("eval_datasets", "=")) {
    keys.reset.push_back(evaluation_line(job));
  }
  if (!question.model.config) return keys;
  keys.set.push_back(fmt::format("model.dtype = '{}'", torch_name(job.compute)));
  const bool is_float8 = job.weights == DType::float8;
  if (is_float8 && !is_kept("transformer_dtype", "float8")) {
    keys.set.emplace_back("model.transformer_dtype = 'float8'");
  }
  if (!is_float8) {
    keys.reset.push_back(fmt::format("model.transformer_dtype = '{}'", torch_name(job.compute)));
  }
  if (job.lora) keys.set.push_back(fmt::format("adapter.rank = {}", job.lora->rank));
  if (job.lora && !is_kept("[adapter", "]")) keys.set.emplace_back("adapter.type = 'lora'");
  // AdamW is also what an optimizer that is not modelled is planned as.
  if (job.optimizer != Optimizer::adamw) {
    keys.set.push_back(fmt::format("optimizer.type = '{}'", name_of(job.optimizer)));
  }
  return keys;
}

}  // namespace

Framework diffusion_pipe_framework() {
  using enum Optimizer;
  Target target = pytorch_target();
  target.name = "diffusion-pipe";
  target.families = {"wan", "flux", "hunyuan_video", "qwen_image", "unet"};
  target.schedules = {ScheduleKind::one_f_one_b};
  target.weight_types = {DType::bf16, DType::fp16, DType::fp32, DType::float8};
  target.chooses_lora_targets = false;
  target.recomputes_per_stage = false;
  target.swaps_blocks = true;

  target.default_microbatches = 4;
  target.default_recompute = Recompute::full;
  target.default_partition = "parameters";
  target.partition_counts_frozen = true;
  target.assumptions = {"GPUs listed in nvidia-smi's order"};

  target.implementations = named_implementations("eager", "");
  for (const std::string_view name : {LayerNorm::name, Rotary::name, Recast::name}) {
    target.implementations[std::string(name)] = Implementation::upcast;
  }
  target.transfer = Transfer::blocking;
  target.fuses_optimizer = false;
  target.inputs_need_gradients = true;
  target.sends_rotary_table = true;
  target.habits = {.encodes_captions = true, .runs_makers_code = true};
  target.host_time_per_kernel = std::chrono::microseconds(12);

  target.keeps_master_weights = false;
  target.input_copies = 2;  // DeepSpeed clones what it receives, and again before the forward.
  target.reduce_bucket = {1'000'000'000};  // 500 million 16-bit elements.
  target.host_process = gibibytes(4);
  return {target,
          diffusion_pipe_settings,
          "diffusion-pipe 8f83dbf25d03",
          nullptr,
          "config.toml",
          {"model.type"},
          diffusion_pipe_keys};
}

}  // namespace pipeplan
