#include "schedule/v_shaped.h"

#include "schedule/rank_order.h"

namespace pipeplan {

Schedule zero_bubble_v(int ranks, int microbatches) {
  // With fewer it is the same order, less the missing micro-batches.
  const int full = std::max(microbatches, 2 * ranks - 1);
  Schedule schedule;
  for (int down = 0; down < ranks; ++down) {
    const int up = 2 * ranks - 1 - down;
    const int above = down;
    const int from_here = ranks - down;
    RankOrder order(microbatches);
    const auto round = [&](int stage) {
      order.forward(stage).input_gradient(stage).weight_gradient();
    };
    order.repeat(2 * from_here - 1, [&] { order.forward(down); });
    order.repeat(above, [&] { order.forward(up).forward(down); });
    order.repeat(from_here, [&] { round(up); });
    order.repeat(full - ranks, [&] {
      round(down);
      round(up);
    });
    order.repeat(above, [&] { order.input_gradient(down).input_gradient(up); });
    order.repeat(from_here, [&] { order.input_gradient(down).weight_gradient(down); });
    order.repeat(above, [&] { order.weight_gradient(up); });
    schedule.by_rank.push_back(order.finish());
  }
  return schedule;
}

Schedule dual_pipe_v(int ranks, int microbatches) {
  if (microbatches < 2 * ranks) throw std::invalid_argument("too few micro-batches for DualPipeV");
  Schedule schedule;
  for (int down = 0; down < ranks; ++down) {
    const int up = 2 * ranks - 1 - down;
    const int below = ranks - 1 - down;
    const int to_here = down + 1;
    RankOrder order(microbatches);
    order.repeat(2 * below, [&] { order.forward(down); });
    order.repeat(to_here, [&] { order.forward(down).forward(up); });
    order.repeat(below, [&] { order.input_gradient(up).weight_gradient().forward(up); });
    order.repeat(microbatches - up,
                 [&] { order.forward(down).backward(up).forward(up).backward(down); });
    order.repeat(below, [&] { order.backward(up).forward(up).backward(down); });
    // Of the backwards that now alternate, the second half put their weight gradients off.
    for (int i = 0; i < 2 * to_here; ++i) {
      const int stage = i % 2 == 0 ? up : down;
      i < to_here ? order.backward(stage) : order.input_gradient(stage);
    }
    order.repeat(below, [&] { order.weight_gradient().input_gradient(down); });
    schedule.by_rank.push_back(order.finish());
  }
  return schedule;
}

}  // namespace pipeplan
