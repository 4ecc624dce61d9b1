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
                                        .tied = true});
  gemma.activation = config.function("hidden_activation", Function::gelu_tanh);
  gemma.norm = RmsNorm{.scales_in_fp32 = true};
  gemma.norm_placement = NormPlacement::around;
  gemma.qkv_bias = gemma.out_bias = config.flag("attention_bias", false);
  gemma.scales_embedding = true;
  gemma.caps_logits = config.is_positive("final_logit_softcapping", true);
  set_windows(config, gemma, config.size_or_zero("sliding_window", 4096), 0, 2);
  build_decoder(gemma, graph);
}

}  // namespace pipeplan
