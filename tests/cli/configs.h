#pragma once

#include <string>

#include "core/files.h"

// A small config of each framework, as its users write them.
namespace pipeplan::testing {

inline std::string sample(const std::string& name) {
  return read_text_file("tests/inputs/samples/" + name);
}

inline const std::string wan_toml = sample("config.toml");
inline const std::string clips_toml = sample("data.toml");
inline const std::string deepspeed_json = sample("deepspeed.json");
inline const std::string megatron_script = sample("megatron.sh");
inline const std::string nanotron_yaml = sample("nanotron.yaml");
inline const std::string colossalai_script = sample("colossalai.py");

}  // namespace pipeplan::testing
