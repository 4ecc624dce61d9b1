#pragma once

#include "model/footprint.h"
#include "runtime/tensors.h"

namespace pipeplan {

struct Weight {
  std::size_t owner = 0;  // The operator. A tied matrix is the embedding's, on either stage.
  Parameter spec;
  at::Tensor value;
  at::Tensor gradient;      // If it is trained.
  std::int64_t offset = 0;  // In the stage's flat tensors, if it is trained.
  double scale = 1;         // What a float8 value is multiplied by.
};

}  // namespace pipeplan
