#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

#include "core/job.h"

namespace pipeplan {

using Shape = std::vector<std::int64_t>;

struct TensorType {
  Shape shape;
  DType dtype = DType::bf16;
  bool needs_gradient = false;

  std::int64_t elements() const {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
  }
  std::int64_t width() const { return shape.back(); }
  std::int64_t rows() const { return elements() / width(); }
  Bytes bytes() const { return storage_bytes(dtype, elements()); }
  Bytes fp32_bytes() const { return storage_bytes(DType::fp32, elements()); }

  TensorType with_width(std::int64_t new_width) const {
    TensorType result = *this;
    result.shape.back() = new_width;
    return result;
  }
};

}  // namespace pipeplan
