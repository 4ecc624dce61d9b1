#include "model/families/decoder.h"
#include "model/families/families.h"

namespace pipeplan {

void build_gpt2(const Config& config, GraphBuilder& graph) {
  config.refuse_if(config.flag("add_cross_attention", false), "add_cross_attention",
                   "GPT-2 with cross-attention");
  const std::int64_t hidden = config.size(config.spelling("n_embd", "hidden_size"), 768);
  const std::int64_t heads = config.size(config.spelling("n_head", "num_attention_heads"), 12);
  Decoder gpt{
      .vocab = config.size("vocab_size", 50257),
      .hidden = hidden,
      .ffn = config.size("n_inner", 4 * hidden),
      .heads = heads,
      .kv_heads = heads,
      .head_dim = config.divide("n_embd", hidden, "n_head", heads),
      .tied = config.flag("tie_word_embeddings", true),
      .norm = LayerNorm{},
      .activation = config.function("activation_function", Function::gelu_new),
      .gated = false,
      .qkv_bias = true,
      .out_bias = true,
      .mlp_bias = true,
      .positions = config.size(config.spelling("n_positions", "max_position_embeddings"), 1024),
      .embedding_dropout = config.is_positive("embd_pdrop", true),
      .residual_dropout = config.is_positive("resid_pdrop", true),
      .names = {.qkv = "attn.c_attn",
                .attention_out = "attn.c_proj",
                .up = "mlp.c_fc",
                .down = "mlp.c_proj"}};
  gpt.blocks.resize(config.blocks(config.spelling("n_layer", "num_hidden_layers"), 12));
  build_decoder(gpt, graph);
}

}  // namespace pipeplan
