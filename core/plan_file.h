#pragma once

#include <string>

#include "core/answer.h"
#include "core/cluster_spec.h"
#include "core/stored.h"

namespace pipeplan {

inline constexpr const char* plan_format = "pipeplan/plan";
inline constexpr int plan_format_version = 1;

inline Format capacity_format() {
  return {"pipeplan/capacity", 1, "capacity", "pipeplan capacity"};
}

std::string plan_json(const Answer& answer);

// Parts of it that other answers share.
nlohmann::ordered_json outcome_json(const Outcome& outcome, const Job& job);
nlohmann::ordered_json range_json(Bytes peak, std::optional<double> error);
nlohmann::ordered_json confidence_json(const Confidence& confidence, Duration step);

// The part of a plan file that its predictions can be made from again.
struct StoredPlan {
  ModelSource model;
  Job job;
  ClusterSpec cluster;
  std::string target;
  std::optional<std::string> operators;
  double margin = 0;
  Plan plan;
  CalibrationChoice calibration;
};

StoredPlan read_plan(const JsonView& file);

}  // namespace pipeplan
