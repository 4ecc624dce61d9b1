#include "schedule/lowering.h"

#include <span>

namespace pipeplan {
namespace {

// A rank's side of its connection to the next stage.
//
// Two ranks that block on their messages deadlock unless both take them in one order. That order
// is the next stage's, which receives just before each forward and sends just after each backward.
class Downstream {
 public:
  Downstream(std::span<const Action> next_stage, Transfer transfer, int stage,
             std::vector<Instruction>& program)
      : pending_(next_stage),
        exists_(!next_stage.empty()),
        in_lockstep_(transfer == Transfer::blocking),
        stage_(stage),
        program_(program) {}

  // Makes sure that the message for this action of the next stage has been passed.
  void exchange(Pass pass, int microbatch) {
    if (!exists_) return;
    if (!in_lockstep_) return emit(pass, microbatch);
    if (pass == Pass::backward && gradients_ahead_ > 0) {
      --gradients_ahead_;
      return;
    }
    while (pending_.front().pass != pass) {
      emit(Pass::backward, pending_.front().microbatch);
      pending_ = pending_.subspan(1);
      ++gradients_ahead_;
    }
    emit(pass, microbatch);
    pending_ = pending_.subspan(1);
  }

 private:
  void emit(Pass pass, int microbatch) {
    const Step step = pass == Pass::forward ? Step::send_activation : Step::receive_gradient;
    program_.push_back({step, stage_, microbatch});
  }

  std::span<const Action> pending_;
  bool exists_;
  bool in_lockstep_;
  int stage_;
  std::vector<Instruction>& program_;
  int gradients_ahead_ = 0;  // Received before their backward came up.
};

}  // namespace

Program lower(const Schedule& schedule, Transfer transfer) {
  const int stages = static_cast<int>(schedule.by_rank.size());
  Program program;
  for (int stage = 0; stage < stages; ++stage) {
    std::vector<Instruction>& steps = program.by_rank.emplace_back();
    const bool is_first = stage == 0;
    const bool is_last = stage == stages - 1;
    Downstream next(is_last ? std::span<const Action>{} : schedule.by_rank[stage + 1], transfer,
                    stage, steps);
    for (const Action& action : schedule.by_rank[stage]) {
      const int microbatch = action.microbatch;
      if (action.pass == Pass::forward) {
        if (!is_first) steps.push_back({Step::receive_activation, stage, microbatch});
        steps.push_back({Step::forward, stage, microbatch});
        next.exchange(Pass::forward, microbatch);
      } else {
        next.exchange(Pass::backward, microbatch);
        steps.push_back({Step::backward, stage, microbatch});
        if (!is_first) steps.push_back({Step::send_gradient, stage, microbatch});
      }
    }
    if (is_first != is_last) steps.push_back({Step::reduce_tied, stage});
    for (const Step step : {Step::reduce_gradients, Step::reduce_norm, Step::optimizer}) {
      steps.push_back({step, stage});
    }
  }
  return program;
}

}  // namespace pipeplan
