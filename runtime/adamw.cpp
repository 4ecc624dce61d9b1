#include "runtime/adamw.h"

#include <ATen/ops/_fused_adamw.h>

#include "model/direct.h"

namespace pipeplan {

AdamW::AdamW(const Parameters& parameters)
    : parameters_(parameters),
      first_(allocate_like(parameters.masters()).zero_()),
      second_(allocate_like(parameters.masters()).zero_()) {}

template <typename Use>
void AdamW::for_chunks(std::int64_t begin, std::int64_t end, const Use& use) const {
  const at::Tensor& gradients = parameters_.gradients();
  const bool is_narrow = gradients.scalar_type() != at::kFloat;
  const at::Tensor wide =
      first_.new_empty({is_narrow ? std::min(direct::update_chunk, first_.numel()) : 0});
  for (std::int64_t start = begin; start < end; start += direct::update_chunk) {
    const at::Tensor chunk = gradients.slice(0, start, std::min(start + direct::update_chunk, end));
    use(start, is_narrow ? wide.narrow(0, 0, chunk.numel()).copy_(chunk) : chunk);
  }
}

at::Tensor AdamW::squared_norm() const {
  at::Tensor sum = first_.new_zeros({}, first_.options().dtype(at::kDouble));
  for_chunks(parameters_.copied_elements(), first_.numel(),
             [&](std::int64_t /*start*/, const at::Tensor& chunk) { sum.add_(chunk.dot(chunk)); });
  return sum;
}

void AdamW::update(const Update& update) {
  constexpr double epsilon = 1e-8;
  const at::Tensor step = first_.new_full({}, update.step);
  const at::Tensor divisor = first_.new_full({}, update.gradient_divisor);
  const auto update_range = [&](std::int64_t begin, std::int64_t end, double decay) {
    for_chunks(begin, end, [&](std::int64_t start, const at::Tensor& gradients) {
      const auto part = [&](const at::Tensor& flat) {
        return flat.narrow(0, start, gradients.numel());
      };
      const at::Tensor masters = part(parameters_.masters());
      at::_fused_adamw_({masters}, {gradients}, {part(first_)}, {part(second_)}, {}, {step},
                        update.learning_rate, update.beta1, update.beta2, decay, epsilon, false,
                        false, divisor);
      if (!parameters_.values().is_same(parameters_.masters())) {
        part(parameters_.values()).copy_(masters);
      }
      part(parameters_.gradients()).zero_();
    });
  };
  // The two copies of a tied matrix are cut into the same chunks, so that they stay equal.
  update_range(0, parameters_.tied_elements(), update.weight_decay);
  update_range(parameters_.tied_elements(), parameters_.matrix_elements(), update.weight_decay);
  update_range(parameters_.matrix_elements(), first_.numel(), 0);
}

}  // namespace pipeplan
