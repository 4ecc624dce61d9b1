#pragma once

#include <string>
#include <vector>

namespace pipeplan {

// What a tool printed, as somebody saved it.
class Capture {
 public:
  // Drops terminal escapes, and the rank that srun or mpirun puts before each line.
  Capture(const std::string& name, const std::string& text);

  const std::string& name() const { return name_; }
  const std::vector<std::string>& lines() const { return lines_; }
  std::string place(std::size_t line) const { return name_ + ":" + std::to_string(line + 1); }
  std::vector<std::string> words(std::size_t line) const;

 private:
  std::string name_;
  std::vector<std::string> lines_;
};

}  // namespace pipeplan
