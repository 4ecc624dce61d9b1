#pragma once

#include <string>

#include "core/json_view.h"
#include "tests/support.h"

namespace pipeplan::testing {

struct Result {
  int status = 0;
  std::string out;
  std::string err;
};

// The words of `command` are separated by spaces.
Result run(const std::string& command);

// Runs it with --json, and checks what holds for every answer.
JsonView answer(const std::string& command);

double gibibytes_at(const JsonView& plan, int device, const std::string& key = "peak_bytes");

inline const std::string wan =
    " --model wan2.1-t2v-14b --lora 32 --resolution 512x512 --frames 17 --for diffusion-pipe";
inline const std::string founding_case = wan + " --gpus rtx4080,rtx4090";

}  // namespace pipeplan::testing
