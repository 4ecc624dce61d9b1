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
      .norm = LayerNorm{.epsilon = config.positive("layer_norm_epsilon", 1e-5)},
      .activation = config.function("activation_function", Function::gelu_new),
      .gated = false,
      .qkv_bias = true,
      .out_bias = true,
      .mlp_bias = true,
      .positions = config.size(config.spelling("n_positions", "max_position_embeddings"), 1024),
      .embedding_dropout = config.dropout("embd_pdrop", 0.1),
      .attention_dropout = config.dropout("attn_pdrop", 0.1),
      .residual_dropout = config.dropout("resid_pdrop", 0.1),
      .names = {.qkv = "attn.c_attn",
                .attention_out = "attn.c_proj",
                .up = "mlp.c_fc",
                .down = "mlp.c_proj"}};
  gpt.blocks.resize(config.blocks(config.spelling("n_layer", "num_hidden_layers"), 12));
  const double gain = config.flag("scale_attn_weights", true) ? 1 : std::sqrt(gpt.head_dim);
  const bool shrinks = config.flag("scale_attn_by_inverse_layer_idx", false);
  for (int i = 0; i < std::ssize(gpt.blocks); ++i) {
    gpt.blocks[i].attention_gain = shrinks ? gain / (i + 1) : gain;
  }
  gpt.storage = {.renames = {{"embedding.embed_tokens", "transformer.wte"},
                             {"embedding.embed_positions", "transformer.wpe"},
                             {"layers.", "transformer.h."},
                             {"attention_norm", "ln_1"},
                             {"mlp_norm", "ln_2"},
                             {"head.lm_head", "lm_head"},
                             {"head.norm", "transformer.ln_f"}},
                 .transposes_blocks = true};
  build_decoder(config, gpt, graph);
}

}  // namespace pipeplan
