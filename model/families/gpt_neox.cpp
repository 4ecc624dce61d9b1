#include "model/families/decoder.h"
#include "model/families/families.h"

namespace pipeplan {

void build_gpt_neox(const Config& config, GraphBuilder& graph) {
  Decoder neox = read_decoder(config, {.vocab = 50432,
                                       .hidden = 6144,
                                       .ffn = 24576,
                                       .blocks = 44,
                                       .heads = 64,
                                       .activation = Function::gelu});
  neox.norm = LayerNorm{.epsilon = config.positive("layer_norm_eps", 1e-5)};
  neox.rotary.share = 0.25;
  neox.padding_token.reset();
  if (config.flag("use_parallel_residual", true)) neox.norm_placement = NormPlacement::parallel;
  neox.orders_by_head = true;
  neox.gated = false;
  neox.qkv_bias = neox.out_bias = config.flag("attention_bias", true);
  neox.mlp_bias = true;
  neox.embedding_dropout = neox.residual_dropout = config.dropout("hidden_dropout", 0);
  neox.names = {.qkv = "attention.query_key_value",
                .attention_out = "attention.dense",
                .up = "mlp.dense_h_to_4h",
                .down = "mlp.dense_4h_to_h"};
  neox.storage = {.renames = {{"embedding.embed_tokens", "gpt_neox.embed_in"},
                              {"layers.", "gpt_neox.layers."},
                              {"attention_norm", "input_layernorm"},
                              {"mlp_norm", "post_attention_layernorm"},
                              {"head.lm_head", "embed_out"},
                              {"head.norm", "gpt_neox.final_layer_norm"}},
                  .interleaved = neox.names.qkv,
                  .heads = neox.heads};
  build_decoder(config, neox, graph);
}

}  // namespace pipeplan
