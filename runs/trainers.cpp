#include "runs/trainers.h"

#include "frameworks/common.h"
#include "model/operations.h"

namespace pipeplan {
namespace {

using namespace std::chrono_literals;

// A run has happened, so it is not refused for what some version of its framework lacks.
Trainer from_target(const std::string& name, Target target) {
  target.families.clear();
  target.schedules.clear();
  target.weight_types.clear();
  target.sequence_parallel = {false, true};
  target.zero_stages = target.zero_stages_in_pipeline = {0, 1, 2, 3};
  target.offloads.clear();
  target.unmet_need = nullptr;
  target.chooses_lora_targets = target.counts_recomputed_blocks = true;
  target.recomputes_selectively = target.ties_across_ranks = true;
  target.splits_tensors = target.splits_context = target.splits_experts = true;
  return {.name = name, .target = std::move(target)};
}

// Without its flags for overlap, which are off by default.
Trainer megatron_lm() {
  Trainer trainer = from_target("megatron-lm", megatron_framework().target);
  trainer.target.overlaps_gradient_sum = trainer.target.overlaps_weight_gather = false;
  trainer.vocabulary_multiple = 128;
  trainer.gpt_dropout = 0.1;
  return trainer;
}

Trainer megatron_core() {
  Trainer trainer = from_target("megatron-core", megatron_framework().target);
  trainer.zero = 1;
  trainer.sequence_parallel = true;
  trainer.vocabulary_multiple = 128;
  return trainer;
}

Trainer megatron_deepspeed() {
  Trainer trainer = from_target("megatron-deepspeed", deepspeed_framework().target);
  Target& target = trainer.target;
  target.name = trainer.name;
  target.implementations = {{std::string(Linear::name), Implementation::eager},
                            {std::string(CrossEntropy::name), Implementation::in_place}};
  target.host_time_per_kernel = 40us;
  target.habits = {.fuses_projections = true};
  trainer.attention = AttentionCode::fused_softmax;
  trainer.precision = DType::fp16;
  trainer.vocabulary_multiple = 128;
  trainer.gpt_dropout = 0.1;
  trainer.sums_bf16_apart = true;
  return trainer;
}

// A fork of an early Megatron-LM.
Trainer aceso() {
  Trainer trainer = from_target("aceso", deepspeed_framework().target);
  trainer.target.name = trainer.name;
  trainer.target.input_copies = 1;
  return trainer;
}

Trainer nanotron() {
  Trainer trainer = from_target("nanotron", nanotron_framework().target);
  trainer.sequence_parallel = true;
  trainer.caches_gathers = true;
  return trainer;
}

Trainer composer() {
  Trainer trainer = from_target("composer", training_framework("composer"));
  trainer.target.implementations = {{std::string(Linear::name), Implementation::eager}};
  trainer.target.flash = FlashKernel::first;
  trainer.target.habits.fuses_projections = true;
  trainer.zero = 3;
  return trainer;
}

// Its own CUDA kernels in CUDA graphs, with bf16 state.
Trainer llmq() {
  Trainer trainer = from_target("llmq", training_framework("llmq"));
  Target& target = trainer.target;
  target.implementations = {{std::string(Linear::name), Implementation::in_place}};
  target.flash = FlashKernel::third;
  target.host_time_per_kernel = 1us;
  target.keeps_master_weights = false;
  target.overlaps_gradient_sum = target.overlaps_weight_gather = true;
  target.resident_slack = target.transient_slack = 0;
  target.habits.fuses_projections = true;
  trainer.zero = 1;
  return trainer;
}

// These update the bf16 weights themselves.
Trainer fine_tuner(const std::string& name) {
  Trainer trainer = from_target(name, training_framework(name));
  trainer.target.keeps_master_weights = false;
  trainer.target.overlaps_gradient_sum = true;
  trainer.frees_gradients = true;
  return trainer;
}

Trainer torchtune() {
  Trainer trainer = fine_tuner("torchtune");
  trainer.target.habits.chunks_head = true;
  return trainer;
}

Trainer transformers() {
  Trainer trainer = fine_tuner("transformers");
  trainer.target.fuses_optimizer = false;
  trainer.target.habits.keeps_logits = true;
  trainer.target.habits.widens_adapters = true;
  return trainer;
}

// The layers of transformers in a plain loop, with adapters in the compute type.
Trainer transformers_with_fsdp() {
  Trainer trainer = transformers();
  trainer.name = "transformers+fsdp";
  trainer.target.habits.widens_adapters = false;
  return trainer;
}

// A name comes before any that it starts with.
const std::vector<Trainer>& trainers() {
  static const std::vector<Trainer> all = [] {
    std::vector<Trainer> known{megatron_lm(),
                               megatron_core(),
                               megatron_deepspeed(),
                               aceso(),
                               nanotron(),
                               composer(),
                               llmq(),
                               transformers_with_fsdp(),
                               transformers(),
                               torchtune(),
                               fine_tuner("litgpt"),
                               fine_tuner("diffusers"),
                               fine_tuner("simpletuner")};
    for (const char* name :
         {"native", "diffusion-pipe", "deepspeed", "pytorch", "torchtitan", "colossalai"}) {
      known.push_back(from_target(name, find_framework(name, "framework").target));
    }
    return known;
  }();
  return all;
}

}  // namespace

const Names<AttentionCode>& names_of(AttentionCode /*tag*/) {
  using enum AttentionCode;
  static const Names<AttentionCode> names{{unfused, "unfused"},
                                          {fused_softmax, "fused_softmax"},
                                          {flash1, "flash1"},
                                          {flash2, "flash2"},
                                          {flash3, "flash3"},
                                          {any_flash, "flash"},
                                          {unfused, "eager"},
                                          {flash2, "sdpa"},
                                          {flash3, "transformer_engine"}};
  return names;
}

const Trainer* find_trainer(std::string_view framework) {
  std::string typed = lowercase(framework);
  std::ranges::replace(typed, '_', '-');
  if (typed == "megatron") return &megatron_trainer();
  for (const Trainer& trainer : trainers()) {
    if (typed.starts_with(trainer.name)) return &trainer;
  }
  return nullptr;
}

const Trainer& megatron_trainer() { return trainers().front(); }

}  // namespace pipeplan
