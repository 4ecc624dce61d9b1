#pragma once

#include <filesystem>
#include <map>

#include "core/descriptor.h"
#include "launch/assignment.h"
#include "launch/messages.h"

namespace pipeplan {

// How far a run has come.
struct Progress {
  int steps = 0;
  int updates = 0;  // Fewer, if fp16 gradients overflowed.
  double loss_scale = 1;
  int steps_at_scale = 0;
};

// The --out folder. Ranks write their parts into `draft`, and rank 0 gives that its final name, so
// whatever has such a name is whole.
class RunFolder {
 public:
  RunFolder(const Assignment& assignment, const TrainingOptions& options);

  // For rank 0. Creates or locks the folder, and returns the latest checkpoint's step, or 0.
  int open();
  // For the other ranks, after that.
  void check_shared() const;

  // Refuses a checkpoint of another job.
  Progress read_progress(int step) const;

  std::filesystem::path checkpoint(int step) const;
  std::filesystem::path model() const { return folder_ / "model"; }
  std::filesystem::path draft_file(int stage) const;

  // For rank 0, before and after the stages write.
  void begin_draft() const;
  void commit_checkpoint(const Progress& progress) const;
  void commit_model() const;

 private:
  std::filesystem::path draft() const { return folder_ / "draft"; }
  std::vector<int> saved_steps() const;
  std::map<std::string, std::string> identity() const;

  const Assignment& assignment_;
  const TrainingOptions& options_;
  std::filesystem::path folder_;
  Descriptor lock_;
};

}  // namespace pipeplan
