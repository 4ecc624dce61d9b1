#include "cost/block_swap.h"

#include <vector>

namespace pipeplan {

Duration pass_with_swapping(std::span<const SwappedBlock> blocks, int swapped) {
  const int resident = static_cast<int>(blocks.size()) - swapped;
  std::vector<Duration> arrival(blocks.size());
  Duration now{};
  Duration worker_free{};
  for (int i = 0; i < std::ssize(blocks); ++i) {
    now = std::max(now, arrival[i]) + blocks[i].compute;
    if (i < swapped) {
      worker_free = std::max(worker_free, now) + blocks[i].exchange;
      arrival[resident + i] = worker_free;
    }
  }
  return now;
}

}  // namespace pipeplan
