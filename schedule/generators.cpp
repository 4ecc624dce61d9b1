#include "schedule/generators.h"

namespace pipeplan {

int in_flight(ScheduleKind kind, int stages, int microbatches, int stage) {
  return kind == ScheduleKind::gpipe ? microbatches : std::min(stages - stage, microbatches);
}

Schedule make_schedule(ScheduleKind kind, int stages, int microbatches) {
  Schedule schedule;
  for (int stage = 0; stage < stages; ++stage) {
    const int warm_up = in_flight(kind, stages, microbatches, stage);
    const int steady = microbatches - warm_up;

    std::vector<Action>& order = schedule.by_rank.emplace_back();
    for (int i = 0; i < warm_up; ++i) order.push_back({Pass::forward, stage, i});
    for (int i = 0; i < steady; ++i) {
      order.push_back({Pass::backward, stage, i});
      order.push_back({Pass::forward, stage, warm_up + i});
    }
    for (int i = steady; i < microbatches; ++i) order.push_back({Pass::backward, stage, i});
  }
  return schedule;
}

}  // namespace pipeplan
