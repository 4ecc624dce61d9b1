#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "launch/line.h"

namespace pipeplan {

// An executor's voice. A thread of its own tells the launcher that it lives, and how far it is.
class Pulse {
 public:
  explicit Pulse(Descriptor socket);

  void send(EventKind kind, std::string body = "");
  std::vector<Event> receive() { return line_.receive(); }

  void advance() { ++progress_; }
  // Finishes "it is ...", as in "loading weights".
  void begin(std::string activity);
  std::string activity() const;

  // For as long as it exists, the rank is waiting for another.
  class Waiting {
   public:
    explicit Waiting(Pulse& pulse) : pulse_(pulse) { ++pulse_.waits_; }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() { --pulse_.waits_; }

   private:
    Pulse& pulse_;
  };

 private:
  Line line_;
  mutable std::mutex mutex_;
  std::string activity_ = "starting";
  std::atomic<std::int64_t> progress_ = 1;
  std::atomic<int> waits_ = 0;
  std::jthread beats_;
};

}  // namespace pipeplan
