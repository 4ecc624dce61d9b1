#pragma once

#include "model/tensor.h"
#include "runtime/mesh.h"
#include "runtime/tensors.h"
#include "schedule/deadlock.h"

namespace pipeplan {

// One end of a wire, with the one buffer that all its messages pass through. Their shapes come from
// the graph, so none is ever sent.
class Channel {
 public:
  Channel(Team pair, bool sends, std::vector<TensorType> types, Bytes size, c10::Device device);

  // Waits until the message before has left. A larger batch than the buffer's goes in pieces.
  void send(const Tensors& tensors);
  void flush();

  // How many batches of how many samples come next. No receive is posted beyond those.
  void expect(std::int64_t batches, std::int64_t samples, Posting posting);
  void wait_for_message();
  Tensors take();

 private:
  std::int64_t pieces(std::int64_t samples) const;

  Team pair_;
  std::vector<TensorType> types_;
  at::Tensor buffer_;
  Tensors parts_;  // Views of the buffer.
  Transmission in_flight_;
  bool is_filled_ = false;
  std::int64_t expected_ = 0;
  std::int64_t samples_ = 0;
  Posting posting_ = Posting::when_needed;
};

}  // namespace pipeplan
