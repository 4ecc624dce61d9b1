#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/units.h"

namespace pipeplan {

struct MemoryPeak {
  Bytes tensors;
  // With the allocator's slack, the context and NCCL. It includes other programs on the card.
  std::optional<Bytes> whole_device;
};

// Where a rank computes. Going over its room throws a c10::OutOfMemoryError.
class Device {
 public:
  virtual ~Device() = default;

  virtual c10::Device torch() const = 0;
  virtual std::string name() const = 0;

  virtual Bytes room() const = 0;
  virtual Bytes live() const = 0;
  virtual MemoryPeak peak() const = 0;
  virtual void reset_peak() = 0;
  // Lets a check that is no part of the plan use whatever memory the machine has free.
  virtual void lift_cap() = 0;

  virtual void synchronize() = 0;
  // Notes the moment at which all work launched so far will have ended.
  virtual void mark() = 0;
  // Waits for the marks, and returns and forgets their times since the first.
  virtual std::vector<Duration> take_marks() = 0;
};

// One thread, and one such device for each process.
std::unique_ptr<Device> open_cpu(Bytes cap);

// A `size` well under the card's own makes it act like a smaller one, with `cap` for tensors.
std::unique_ptr<Device> open_gpu(int index, Bytes size, Bytes cap);

}  // namespace pipeplan
