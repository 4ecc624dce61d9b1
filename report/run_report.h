#pragma once

#include "core/measurements.h"
#include "core/validation.h"
#include "launch/messages.h"

// What the commands that start the executor print.
namespace pipeplan {

std::string validation_text(const Validation& validation);

std::string measurement_line(const LayerMeasurement& layer);

// A training run, as its reports came in.
struct TrainingLog {
  Job job;
  Prediction prediction;
  std::vector<StepReport> reports;
  JobReport end;
  std::optional<Failure> failure;
};

std::string progress_line(const StepReport& report, const Job& job);
std::string training_text(const TrainingLog& log);
std::string training_json(const TrainingLog& log);

}  // namespace pipeplan
