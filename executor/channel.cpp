#include "executor/channel.h"

namespace pipeplan {

Channel::Channel(Team pair, const Wire& wire, bool sends, std::vector<TensorType> types,
                 c10::Device device)
    : pair_(std::move(pair)),
      posts_ahead_(overlapped_posting.is_ahead(wire.pass)),
      types_(std::move(types)),
      // With no gradient to send, a byte still says that the backward has been reached.
      buffer_(at::empty({std::max<std::int64_t>(wire.size.count, 1)},
                        at::TensorOptions(device).dtype(at::kByte))
                  .zero_()) {
  std::int64_t offset = 0;
  for (const TensorType& type : types_) {
    parts_.push_back(buffer_.narrow(0, offset, type.bytes().count)
                         .view(torch_type(type.dtype))
                         .view(type.shape));
    offset += type.bytes().count;
  }
  // NCCL connects at the first message, and holds up both hosts until it has.
  pair_.wait(sends ? pair_.send(buffer_) : pair_.receive(buffer_));
}

std::int64_t Channel::pieces(std::int64_t samples) const {
  return types_.empty() ? 1 : (samples - 1) / types_[0].shape[0] + 1;
}

void Channel::send(const Tensors& tensors) {
  const std::int64_t count = tensors.empty() ? 1 : pieces(tensors[0].size(0));
  for (std::int64_t piece = 0; piece < count; ++piece) {
    flush();
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const std::int64_t most = parts_[i].size(0);
      const at::Tensor samples = tensors.at(i).slice(0, piece * most, (piece + 1) * most);
      parts_[i].narrow(0, 0, samples.size(0)).copy_(samples);
    }
    in_flight_ = pair_.send(buffer_);
  }
}

void Channel::flush() {
  if (in_flight_) pair_.wait(in_flight_);
  in_flight_.reset();
}

void Channel::wait_for_message() {
  if (is_filled_) return;
  if (!in_flight_) in_flight_ = pair_.receive(buffer_);
  flush();
  is_filled_ = true;
}

Tensors Channel::take() {
  const std::int64_t count = expected_.front();
  expected_.pop_front();
  Tensors tensors;
  for (const at::Tensor& part : parts_) {
    Shape shape = part.sizes().vec();
    shape[0] = count;
    tensors.push_back(part.new_empty(shape));
  }
  for (std::int64_t piece = 0; piece < pieces(count); ++piece) {
    wait_for_message();
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const std::int64_t most = parts_[i].size(0);
      const at::Tensor samples = tensors[i].slice(0, piece * most, (piece + 1) * most);
      samples.copy_(parts_[i].narrow(0, 0, samples.size(0)));
    }
    is_filled_ = false;
    const bool has_next = piece + 1 < pieces(count) || !expected_.empty();
    if (has_next && posts_ahead_) in_flight_ = pair_.receive(buffer_);
  }
  return tensors;
}

}  // namespace pipeplan
