#include "schedule/looped.h"

#include "schedule/rank_order.h"

namespace pipeplan {
namespace {

int round_count(int ranks, int microbatches) { return std::max(1, microbatches / ranks); }

// Forwards, then a forward and a backward in turn, then backwards.
struct Rhythm {
  int lead = 1;  // Forwards of warm-up for each later rank.
  int lag = -1;  // Weight gradients put off for each earlier rank; negative for whole backwards.
};

Schedule alternate(int ranks, int chunks, int microbatches, int round, Rhythm rhythm) {
  const int total = chunks * microbatches;
  Schedule schedule;
  for (int rank = 0; rank < ranks; ++rank) {
    const int warm_up = std::min((chunks - 1) * round + rhythm.lead * (ranks - 1 - rank), total);
    const auto chunk_of = [&](int pass) { return pass / round % chunks; };
    RankOrder order(microbatches);
    for (int i = 0; i < warm_up + total; ++i) {
      if (i < total) order.forward(chunk_of(i) * ranks + rank);
      if (i < warm_up) continue;
      const int stage = (chunks - 1 - chunk_of(i - warm_up)) * ranks + rank;
      rhythm.lag < 0 ? order.backward(stage) : order.input_gradient(stage);
      if (order.owed() > rhythm.lag * rank) order.weight_gradient();
    }
    schedule.by_rank.push_back(order.finish());
  }
  return schedule;
}

Schedule interleave(int ranks, int chunks, int microbatches, Rhythm rhythm) {
  if (!can_interleave(ranks, microbatches)) {
    throw std::invalid_argument("the micro-batches do not make equal rounds");
  }
  return alternate(ranks, chunks, microbatches, microbatches / round_count(ranks, microbatches),
                   rhythm);
}

}  // namespace

bool can_interleave(int ranks, int microbatches) {
  return microbatches % round_count(ranks, microbatches) == 0;
}

Schedule interleaved_1f1b(int ranks, int chunks, int microbatches) {
  return interleave(ranks, chunks, microbatches, {.lead = 2});
}

Schedule interleaved_zero_bubble(int ranks, int chunks, int microbatches) {
  return interleave(ranks, chunks, microbatches, {.lead = 1, .lag = 1});
}

Schedule zero_bubble_h1(int ranks, int microbatches) {
  return alternate(ranks, 1, microbatches, 1, {.lead = 1, .lag = 1});
}

Schedule zero_bubble_h2(int ranks, int microbatches) {
  return alternate(ranks, 1, microbatches, 1, {.lead = 2, .lag = 2});
}

Schedule looped_breadth_first(int ranks, int chunks, int microbatches) {
  Schedule schedule;
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<Action>& order = schedule.by_rank.emplace_back();
    for (int stage = rank; stage < ranks * chunks; stage += ranks) {
      for (int i = 0; i < microbatches; ++i) order.push_back({Pass::forward, stage, i});
    }
    for (std::size_t i = order.size(); i-- > 0;) {
      order.push_back({Pass::backward, order[i].stage, order[i].microbatch});
    }
  }
  return schedule;
}

}  // namespace pipeplan
