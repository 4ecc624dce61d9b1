#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/quantity.h"
#include "core/stored.h"
#include "launch/supervisor.h"
#include "report/run_report.h"

namespace pipeplan {
namespace {

using Json = nlohmann::ordered_json;

std::vector<StepReport> of_kind(const TrainingLog& log, bool is_evaluation) {
  std::vector<StepReport> reports;
  std::ranges::copy_if(log.reports, std::back_inserter(reports), [&](const StepReport& report) {
    return report.is_evaluation == is_evaluation;
  });
  return reports;
}

// The median, without the first, which also loads kernels.
double usual_seconds(const std::vector<StepReport>& reports) {
  std::vector<Duration> times;
  for (std::size_t i = reports.size() > 1 ? 1 : 0; i < reports.size(); ++i) {
    times.push_back(from_seconds(reports[i].seconds));
  }
  return to_seconds(summarise(times).median);
}

std::string speed(int samples, double seconds, const Job& job) {
  if (!job.seq) return fmt::format("{:.3g} samples/s", samples / seconds);
  return format_count(std::llround(samples / seconds * *job.seq)) + " tokens/s";
}

void put_speed(Json& json, int samples, double seconds, const Job& job) {
  json["samples_per_s"] = samples / seconds;
  if (job.seq) json["tokens_per_s"] = samples / seconds * *job.seq;
}

Json report_json(const StepReport& report, const Job& job) {
  Json json{{"step", report.step}, {"loss", report.loss}};
  if (!report.is_evaluation) {
    json["gradient_norm"] = report.gradient_norm;
    json["learning_rate"] = report.learning_rate;
  }
  json["time_s"] = report.seconds;
  put_speed(json, report.samples, report.seconds, job);
  return json;
}

}  // namespace

std::string progress_line(const StepReport& report, const Job& job) {
  const std::string pace = format_duration(from_seconds(report.seconds)) + ", " +
                           speed(report.samples, report.seconds, job);
  if (report.is_evaluation) {
    return fmt::format("held out, after step {}: loss {:.4f}, {}", report.step, report.loss, pace);
  }
  return fmt::format("step {}/{}: loss {:.4f}, gradient norm {:.3g}, lr {:.3g}, {}", report.step,
                     report.steps, report.loss, report.gradient_norm, report.learning_rate, pace);
}

std::string training_text(const TrainingLog& log) {
  if (log.failure) return "The run failed: " + log.failure->text + "\n";
  std::string text;
  for (const bool is_evaluation : {false, true}) {
    const std::vector<StepReport> reports = of_kind(log, is_evaluation);
    if (reports.empty()) continue;
    const double seconds = usual_seconds(reports);
    text += is_evaluation ? "Held out: loss " : "Training: loss ";
    if (reports.size() > 1) {
      text += fmt::format("{:.4f} at step {}, ", reports.front().loss, reports.front().step);
    }
    text += fmt::format("{:.4f} at step {}; {}", reports.back().loss, reports.back().step,
                        speed(reports.back().samples, seconds, log.job));
    if (!is_evaluation) {
      text += fmt::format(", {} a step ({} predicted)", format_duration(from_seconds(seconds)),
                          format_duration(log.prediction.step));
    }
    text += ".\n";
  }
  std::vector<std::string> peaks;
  peaks.reserve(log.end.ranks.size());
  for (const RankReport& rank : log.end.ranks) peaks.push_back(format_bytes(rank.peak));
  text += "Peak of tensors, by rank: " + join(peaks) + ".\n";
  if (!log.end.model_folder.empty()) {
    text += "The result is in " + printable(log.end.model_folder) + "\n";
  }
  return text;
}

std::string training_json(const TrainingLog& log) {
  Json json{{"finished", !log.failure}, {"failure", nullptr}};
  if (const std::optional<Failure>& failure = log.failure) {
    json["failure"] = {{"rank", failure->rank < 0 ? Json() : Json(failure->rank)},
                       {"cause", name_of(failure->cause)},
                       {"message", failure->text}};
  } else {
    json["resumed_from_step"] = log.end.resumed_from;
    json["model"] = log.end.model_folder.empty() ? Json() : Json(log.end.model_folder);
  }
  json["predicted_step_s"] = to_seconds(log.prediction.step);
  if (const std::vector<StepReport> steps = of_kind(log, false); !steps.empty()) {
    json["step_s"] = usual_seconds(steps);
    put_speed(json, log.job.global_batch, usual_seconds(steps), log.job);
  }
  for (const char* list : {"steps", "evaluations", "ranks"}) json[list] = Json::array();
  for (const StepReport& report : log.reports) {
    json[report.is_evaluation ? "evaluations" : "steps"].push_back(report_json(report, log.job));
  }
  for (const RankReport& rank : log.end.ranks) {
    json["ranks"].push_back({{"device", rank.device}, {"peak_bytes", rank.peak.count}});
  }
  return json_text(json);
}

}  // namespace pipeplan
