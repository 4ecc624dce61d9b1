#include "model/families/decoder.h"
#include "model/families/families.h"

namespace pipeplan {

void build_llama(const Config& config, GraphBuilder& graph) {
  Decoder llama = read_decoder(
      config, {.vocab = 32000, .hidden = 4096, .ffn = 11008, .blocks = 32, .heads = 32});
  llama.qkv_bias = llama.out_bias = config.flag("attention_bias", false);
  llama.mlp_bias = config.flag("mlp_bias", false);
  build_decoder(config, llama, graph);
}

}  // namespace pipeplan
