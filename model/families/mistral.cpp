#include "model/families/decoder.h"
#include "model/families/families.h"

namespace pipeplan {
namespace {

constexpr DecoderDefaults defaults{
    .vocab = 32000, .hidden = 4096, .ffn = 14336, .blocks = 32, .heads = 32, .kv_heads = 8};

}  // namespace

void build_mistral(const Config& config, GraphBuilder& graph) {
  Decoder mistral = read_decoder(config, defaults);
  set_windows(config, mistral, config.size_or_zero("sliding_window", 4096));
  build_decoder(mistral, graph);
}

void build_mixtral(const Config& config, GraphBuilder& graph) {
  Decoder mixtral = read_decoder(config, defaults);
  set_windows(config, mixtral, config.size("sliding_window", 0));
  const Experts experts =
      read_experts(config, {.count = 8, .chosen = 2, .ffn = defaults.ffn, .fp32_weights = true},
                   "intermediate_size");
  for (DecoderBlock& block : mixtral.blocks) block.experts = experts;
  build_decoder(mixtral, graph);
}

}  // namespace pipeplan
