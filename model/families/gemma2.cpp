#include "model/families/decoder.h"
#include "model/families/families.h"

namespace pipeplan {

void build_gemma2(const Config& config, GraphBuilder& graph) {
  Decoder gemma = read_decoder(config, {.vocab = 256000,
                                        .hidden = 2304,
                                        .ffn = 9216,
                                        .blocks = 26,
                                        .heads = 8,
                                        .kv_heads = 4,
                                        .head_dim = 256,
                                        .tied = true,
                                        .padding_token = 0});
  gemma.activation = config.function("hidden_activation", Function::gelu_tanh);
  auto& norm = std::get<RmsNorm>(gemma.norm);
  norm.scales_in_fp32 = norm.plus_one = true;
  gemma.norm_placement = NormPlacement::around;
  gemma.qkv_bias = gemma.out_bias = config.flag("attention_bias", false);
  gemma.scales_embedding = true;
  gemma.logit_cap = config.number_or_zero("final_logit_softcapping", 30);
  gemma.score_cap = config.number_or_zero("attn_logit_softcapping", 50);
  const double gain = std::sqrt(static_cast<double>(gemma.head_dim) /
                                config.positive("query_pre_attn_scalar", 256));
  for (DecoderBlock& block : gemma.blocks) block.attention_gain = gain;
  Renames& renames = gemma.storage.renames;
  renames.insert(renames.begin(), {{"attention_out_norm", "post_attention_layernorm"},
                                   {"mlp_norm", "pre_feedforward_layernorm"},
                                   {"mlp_out_norm", "post_feedforward_layernorm"}});
  set_windows(config, gemma, config.size_or_zero("sliding_window", 4096), 0, 2);
  build_decoder(config, gemma, graph);
}

}  // namespace pipeplan
