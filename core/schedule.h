#pragma once

#include <vector>

#include "core/names.h"

namespace pipeplan {

enum class ScheduleKind { one_f_one_b, gpipe };

inline const Names<ScheduleKind>& names_of(ScheduleKind /*tag*/) {
  static const Names<ScheduleKind> names{{ScheduleKind::one_f_one_b, "1f1b"},
                                         {ScheduleKind::gpipe, "gpipe"},
                                         {ScheduleKind::gpipe, "afab"}};
  return names;
}

// A backward runs whole, or as its two parts.
enum class Pass { forward, backward, input_gradient, weight_gradient };

struct Action {
  Pass pass = Pass::forward;
  int stage = 0;
  int microbatch = 0;

  bool operator==(const Action&) const = default;
};

// The order in which each rank of a pipeline computes.
struct Schedule {
  std::vector<std::vector<Action>> by_rank;
};

// A schedule with its communication written out: what each rank does in one step.
enum class Step {
  forward,
  backward,
  input_gradient,
  weight_gradient,
  send_activation,
  receive_activation,
  send_gradient,
  receive_gradient,
  reduce_tied,       // Between the first stage and the last.
  reduce_gradients,  // Among a stage's replicas.
  reduce_norm,       // Among all ranks, for gradient clipping.
  optimizer
};

inline const Names<Step>& names_of(Step /*tag*/) {
  using enum Step;
  static const Names<Step> names{{forward, "forward"},
                                 {backward, "backward"},
                                 {input_gradient, "input_gradient"},
                                 {weight_gradient, "weight_gradient"},
                                 {send_activation, "send_activation"},
                                 {receive_activation, "receive_activation"},
                                 {send_gradient, "send_gradient"},
                                 {receive_gradient, "receive_gradient"},
                                 {reduce_tied, "reduce_tied"},
                                 {reduce_gradients, "reduce_gradients"},
                                 {reduce_norm, "reduce_norm"},
                                 {optimizer, "optimizer"}};
  return names;
}

struct Instruction {
  Step step = Step::forward;
  int stage = 0;
  int microbatch = 0;

  bool operator==(const Instruction&) const = default;
};

// Which receives are posted as soon as the message before has been taken, and not only when their
// own is needed.
struct Posting {
  bool activations_ahead = false;
  bool gradients_ahead = false;

  constexpr bool is_ahead(Pass pass) const {
    return pass == Pass::forward ? activations_ahead : gradients_ahead;
  }
};

// With both ahead, 1F1B deadlocks if two neighbours each wait for their whole GPU.
inline constexpr Posting overlapped_posting{.activations_ahead = true};

struct Program {
  std::vector<std::vector<Instruction>> by_rank;
};

}  // namespace pipeplan
