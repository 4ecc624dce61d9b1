#include "launch/pulse.h"

namespace pipeplan {

Pulse::Pulse(Descriptor socket)
    : line_(std::move(socket)), beats_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          send(EventKind::beat, encode(Beat{progress_, waits_ > 0, activity()}));
          std::this_thread::sleep_for(std::chrono::milliseconds(250));
        }
      }) {}

void Pulse::send(EventKind kind, std::string body) {
  const std::lock_guard lock(mutex_);
  line_.send({kind, std::move(body)});
}

void Pulse::begin(std::string activity) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
  advance();
}

std::string Pulse::activity() const {
  const std::lock_guard lock(mutex_);
  return activity_;
}

}  // namespace pipeplan
