#include "model/families/decoder.h"
#include "model/families/families.h"

namespace pipeplan {

void build_opt(const Config& config, GraphBuilder& graph) {
  Decoder opt = read_decoder(
      config,
      {.vocab = 50272, .hidden = 768, .blocks = 12, .heads = 12, .tied = true, .padding_token = 1});
  const bool norm_first = config.flag("do_layer_norm_before", true);
  opt.ffn = config.size("ffn_dim", 3072);
  opt.norm = LayerNorm{config.flag("layer_norm_elementwise_affine", true)};
  opt.norm_placement = norm_first ? NormPlacement::before : NormPlacement::after;
  opt.final_norm = norm_first && !config.flag("_remove_final_layer_norm", false);
  opt.activation = config.function("activation_function", Function::relu);
  opt.gated = false;
  opt.flattens_mlp = true;
  opt.qkv_bias = opt.out_bias = opt.mlp_bias = config.flag("enable_bias", true);
  opt.positions = config.size("max_position_embeddings", 2048);
  opt.first_position = 2;
  opt.embedding_width = config.size("word_embed_proj_dim", opt.hidden);
  opt.residual_dropout = config.dropout("dropout", 0.1);
  opt.names = {.attention_out = "self_attn.out_proj", .up = "fc1", .down = "fc2"};
  opt.storage = {.renames = {{"embedding.", "model.decoder."},
                             {"layers.", "model.decoder.layers."},
                             {"attention_norm", "self_attn_layer_norm"},
                             {"mlp_norm", "final_layer_norm"},
                             {"head.lm_head", "lm_head"},
                             {"head.norm", "model.decoder.final_layer_norm"},
                             {"head.project_out", "model.decoder.project_out"}}};
  build_decoder(config, opt, graph);
}

}  // namespace pipeplan
