#pragma once

#include <deque>

#include "model/tensor.h"
#include "runtime/mesh.h"
#include "runtime/tensors.h"
#include "schedule/rank_map.h"

namespace pipeplan {

// One end of a wire, with the one buffer that all its messages pass through. Their shapes come from
// the graph, so none is ever sent.
class Channel {
 public:
  Channel(Team pair, const Wire& wire, bool sends, std::vector<TensorType> types,
          c10::Device device);

  // Waits until the message before has left. A larger batch than the buffer's goes in pieces.
  void send(const Tensors& tensors);
  void flush();

  // One more batch will come. No receive is posted beyond those that are expected.
  void expect(std::int64_t samples) { expected_.push_back(samples); }
  void wait_for_message();
  Tensors take();

 private:
  std::int64_t pieces(std::int64_t samples) const;

  Team pair_;
  bool posts_ahead_;
  std::vector<TensorType> types_;
  at::Tensor buffer_;
  Tensors parts_;  // Views of the buffer.
  Transmission in_flight_;
  bool is_filled_ = false;
  std::deque<std::int64_t> expected_;
};

}  // namespace pipeplan
