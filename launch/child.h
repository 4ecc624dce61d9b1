#pragma once

#include <sys/types.h>

#include <optional>

#include "launch/line.h"

namespace pipeplan {

// The executor beside this program, if it was built.
std::optional<std::string> find_executor();

// The same, or an InputError that says what to install.
std::string require_executor();

// A running executor. It cannot outlive this object, nor this process however that ends.
class Child {
 public:
  // It is given the `listener` if its order says that it serves.
  Child(const std::string& program, const Order& order, const Descriptor& listener);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  Line& line() { return line_; }
  void kill() const;

  // How it ended, such as "was killed by signal 9 (Killed)"; nothing while it runs.
  std::optional<std::string> ending();

 private:
  Line line_{Descriptor()};
  pid_t process_ = -1;
  std::optional<std::string> ending_;
};

}  // namespace pipeplan
