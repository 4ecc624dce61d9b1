#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/json_view.h"

namespace pipeplan {

struct Timing {
  Duration median{};
  double spread = 0;  // The interquartile range over the median.
  int repeats = 0;
  bool settled = false;  // Otherwise the time for measuring it ran out.
};

// Times have settled when there are at least five, and their median's standard error is within 1%
// of it or within two microseconds. There must be one.
Timing summarise(std::span<const Duration> samples);

// As in ActivationMemory.
struct MeasuredMemory {
  Bytes saved;
  Bytes forward_working;
  Bytes backward_working;
};

// One micro-batch of a layer, on one GPU type.
struct LayerMeasurement {
  std::string gpu;
  std::string device;       // As it names itself, with the version of LibTorch.
  std::vector<int> layers;  // All that are alike.
  std::string name;         // Of the first of them.
  int micro_batch = 1;
  bool fits = true;
  Bytes room;  // What it had to fit into.
  Timing forward;
  Timing backward;
  Timing optimizer;
  // The two parts of the backward, run apart. A run of a whole plan has only the times above.
  std::optional<Timing> input_gradient;
  std::optional<Timing> weight_gradient;
  std::optional<Timing> host_forward;  // Until its last kernel is launched.
  std::optional<Timing> host_backward;
  std::optional<MeasuredMemory> memory;
};

// A profile file.
struct Measurements {
  std::string file;  // For messages.
  std::string model_name;
  JsonView config;
  Job job;  // Its batch sizes mean nothing.
  std::vector<LayerMeasurement> layers;

  const LayerMeasurement* find(const std::string& gpu, int layer, int micro_batch) const;

  // Takes the place of any earlier measurement of the same thing, as far as it goes.
  void add(const LayerMeasurement& measurement);
};

inline constexpr const char* profile_format = "pipeplan/profile";
inline constexpr int profile_format_version = 1;

Measurements read_measurements(const JsonView& file);
nlohmann::ordered_json measurements_json(const Measurements& measurements);
std::string measurements_text(const Measurements& measurements);

}  // namespace pipeplan
