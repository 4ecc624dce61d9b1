#pragma once

#include <vector>

#include "core/descriptor.h"
#include "launch/messages.h"

namespace pipeplan {

// The descriptors that an executor is started with.
inline constexpr int line_descriptor = 3;
inline constexpr int order_descriptor = 4;
inline constexpr int listener_descriptor = 5;

// One end of the socket between a launcher and an executor.
class Line {
 public:
  explicit Line(Descriptor socket) : socket_(std::move(socket)) {}

  int number() const { return socket_.number(); }
  bool is_closed() const { return is_closed_; }

  // If the other end has gone, nothing happens.
  void send(const Event& event) const;
  // Drops the event rather than wait for an end that does not read.
  void offer(const Event& event) const;

  // What has arrived. It does not wait.
  std::vector<Event> receive();

 private:
  Descriptor socket_;
  std::string pending_;
  bool is_closed_ = false;
};

}  // namespace pipeplan
