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
  neox.norm = LayerNorm{};
  if (config.flag("use_parallel_residual", true)) neox.norm_placement = NormPlacement::parallel;
  neox.orders_by_head = true;
  neox.gated = false;
  neox.qkv_bias = neox.out_bias = config.flag("attention_bias", true);
  neox.mlp_bias = true;
  neox.embedding_dropout = neox.residual_dropout = config.is_positive("hidden_dropout", false);
  neox.names = {.qkv = "attention.query_key_value",
                .attention_out = "attention.dense",
                .up = "mlp.dense_h_to_4h",
                .down = "mlp.dense_4h_to_h"};
  build_decoder(neox, graph);
}

}  // namespace pipeplan
