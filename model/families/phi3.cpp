#include "model/families/decoder.h"
#include "model/families/families.h"

namespace pipeplan {

void build_phi3(const Config& config, GraphBuilder& graph) {
  Decoder phi = read_decoder(config, {.vocab = 32064,
                                      .hidden = 3072,
                                      .ffn = 8192,
                                      .blocks = 32,
                                      .heads = 32,
                                      .epsilon = 1e-5,
                                      .padding_token = 32000});
  phi.orders_by_head = true;
  phi.names.qkv = "self_attn.qkv_proj";
  phi.names.gate_up = "mlp.gate_up_proj";
  phi.residual_dropout = config.dropout("resid_pdrop", 0);
  set_windows(config, phi, config.size("sliding_window", 0));
  build_decoder(config, phi, graph);
}

}  // namespace pipeplan
