#include <functional>

#include "core/quantity.h"
#include "model/operations.h"
#include "runs/run_job.h"

namespace pipeplan {
namespace {

// Of weights or gradients that stream from the host, this is on the GPU at any time.
constexpr double streamed_share = 0.1;

// The operators of a block that each option runs again.
const std::map<std::string, std::vector<std::string>> recomputed_by{
    {"recompute_swiglu", {"mlp.act"}},
    {"recompute_norm", {"_norm"}},
    {"recompute_ffn", {"gate_up_proj", "mlp.act"}},
    {"recompute_qkv", {"qkv_proj", "_rotary"}},
    {"recompute_att", {"qkv_proj", "_rotary", "self_attn"}},
    {"recompute_block",
     {"_norm", "qkv_proj", "_rotary", "self_attn", "o_proj", "gate_up_proj", "mlp.act"}}};

void untie_head(Request& request) {
  std::optional<JsonView>& config = request.model.value().config;
  if (config) config = config->with("tie_word_embeddings", "false");
}

void fuse_kernels(Request& request) {
  std::erase_if(request.target.implementations, [](const auto& entry) {
    return entry.first != Linear::name && entry.first != Attention::name &&
           entry.first != CrossEntropy::name;
  });
}

// Only the logits are then whole.
void chunk_loss(Request& request) {
  request.target.implementations[std::string(CrossEntropy::name)] = Implementation::fused;
  if (request.target.implementations.contains(RmsNorm::name)) return;
  // Compiled, each chunk of logits is also freed as its gradient is made.
  request.target.habits.logit_chunks = 8;
  request.target.habits.keeps_logits = true;
}

void shard_from(int stage, Request& request) {
  request.pins.zero = std::max(request.pins.zero.value_or(0), stage);
}

using Switch = std::function<void(Request&)>;

// They are applied in this order.
const std::vector<std::pair<std::string, Switch>>& switches() {
  using enum MemoryKind;
  const auto offload = [](Request& r) { r.pins.offload = {Offload::activations}; };
  const auto narrow = [](Request& r) { r.target.habits.widens_adapters = false; };
  const auto to_host = [](MemoryKind kind, double share) {
    return [=](Request& r) {
      double& moved = r.target.habits.on_host[kind];
      moved = std::min(1.0, moved + share);
    };
  };
  static const std::vector<std::pair<std::string, Switch>> all{
      {"compile", fuse_kernels},
      {"chunked_loss", chunk_loss},
      {"untied_lm_head", untie_head},
      {"adapter_bf16", narrow},
      {"bf16_autocast", narrow},
      {"unquantized_layers_fp32", [](Request& r) { r.target.habits.widens_stream = true; }},
      {"norm_and_embed_layers_bf16", [](Request& r) { r.target.habits.widens_modulation = true; }},
      {"optimizer_in_backward",
       [](Request& r) { r.target.habits.gradient_life = GradientLife::layer; }},
      {"activation_offload", offload},
      {"offload_residual", offload},
      {"offload_opt_m", to_host(optimizer, 0.5)},
      {"offload_opt_v", to_host(optimizer, 0.5)},
      {"offload_master", to_host(weights, 1 - streamed_share)},
      {"offload_gradients", to_host(gradients, 1 - streamed_share)},
      {"shard_gradients", [](Request& r) { shard_from(2, r); }},
      {"shard_weights", [](Request& r) { shard_from(3, r); }},
      {"fsdp_full_shard", [](Request& r) { shard_from(3, r); }}};
  return all;
}

// False if it is not one of these.
bool apply_setting(const std::string& name, const std::string& value, Request& request) {
  Habits& habits = request.target.habits;
  if (name == "lora_dropout") {
    habits.drops_adapter_inputs = parse_share(value, "options: " + name) > 0;
  } else if (name == "lmhead_chunks") {
    habits.logit_chunks = parse_int(value, "options: " + name, 1, limits::dimension);
  } else if (const auto parts = recomputed_by.find(name); parts != recomputed_by.end()) {
    habits.recomputed.insert(habits.recomputed.end(), parts->second.begin(), parts->second.end());
    request.pins.recompute = {Recompute::full};
  } else {
    return false;
  }
  return true;
}

}  // namespace

void apply_options(RunDraft& draft) {
  Request& request = draft.job.request;
  std::map<std::string, std::string> given;
  for (const std::string& option : draft.cells().list("options")) {
    const std::vector<std::string> sides = split(lowercase(option), "=");
    std::string name = sides.front();
    std::ranges::replace(name, '-', '_');
    given[name] = sides.back();
  }
  std::erase_if(given,
                [&](const auto& one) { return apply_setting(one.first, one.second, request); });
  for (const auto& [name, turn_on] : switches()) {
    if (given.erase(name) > 0) turn_on(request);
  }
  for (const auto& [name, value] : given) draft.assume(quote(name) + " changes nothing");
}

}  // namespace pipeplan
