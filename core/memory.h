#pragma once

#include <array>
#include <numeric>

#include "core/names.h"
#include "core/units.h"

namespace pipeplan {

enum class MemoryKind {
  weights,
  tied_weights,  // The last stage's copy of a shared embedding.
  adapters,
  gradients,
  master_weights,
  optimizer,
  static_bytes,  // A layer table does not say what its static bytes are.
  activations,
  working,
  logits,
  buffers,
  context,
  slack
};

inline const Names<MemoryKind>& names_of(MemoryKind /*tag*/) {
  using enum MemoryKind;
  static const Names<MemoryKind> names{{weights, "weights"},
                                       {tied_weights, "tied_weights"},
                                       {adapters, "adapters"},
                                       {gradients, "gradients"},
                                       {master_weights, "master_weights"},
                                       {optimizer, "optimizer"},
                                       {static_bytes, "static"},
                                       {activations, "activations"},
                                       {working, "working"},
                                       {logits, "logits"},
                                       {buffers, "buffers"},
                                       {context, "context"},
                                       {slack, "slack"}};
  return names;
}

// Bytes by kind.
class MemoryUse {
 public:
  MemoryUse() = default;
  MemoryUse(MemoryKind kind, Bytes size) { (*this)[kind] = size; }

  Bytes& operator[](MemoryKind kind) { return parts_[static_cast<std::size_t>(kind)]; }
  Bytes operator[](MemoryKind kind) const { return parts_[static_cast<std::size_t>(kind)]; }
  Bytes total() const { return std::accumulate(parts_.begin(), parts_.end(), Bytes{}); }

  MemoryUse& operator+=(const MemoryUse& other) {
    for (std::size_t i = 0; i < parts_.size(); ++i) parts_[i] += other.parts_[i];
    return *this;
  }
  MemoryUse& operator-=(const MemoryUse& other) {
    for (std::size_t i = 0; i < parts_.size(); ++i) parts_[i] -= other.parts_[i];
    return *this;
  }
  friend MemoryUse operator+(MemoryUse left, const MemoryUse& right) { return left += right; }
  bool operator==(const MemoryUse&) const = default;

  // Keeps whichever has the larger total.
  void raise_to(const MemoryUse& other) {
    if (other.total() > total()) *this = other;
  }

 private:
  std::array<Bytes, static_cast<std::size_t>(MemoryKind::slack) + 1> parts_{};
};

// The parts of a run that each have a peak of their own.
enum class Phase { training, optimizer_step, loading, evaluation };

inline const Names<Phase>& names_of(Phase /*tag*/) {
  static const Names<Phase> names{{Phase::training, "training"},
                                  {Phase::optimizer_step, "optimizer_step"},
                                  {Phase::loading, "loading"},
                                  {Phase::evaluation, "evaluation"}};
  return names;
}

}  // namespace pipeplan
