#include "capacity/capacity_json.h"

#include <nlohmann/json.hpp>

#include "core/stored.h"

namespace pipeplan {
namespace {

using Json = nlohmann::ordered_json;

template <typename Value>
Json nullable(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json heading(const char* question) {
  return {{"format", capacity_format().name},
          {"version", capacity_format().version},
          {"written_by", "pipeplan " PIPEPLAN_VERSION},
          {"question", question}};
}

// A resolution is text, and the others are numbers.
Json value_json(const std::optional<std::string>& value) {
  if (!value) return {};
  return value->find('x') == std::string::npos ? Json(std::stoll(*value)) : Json(*value);
}

template <typename Figure>
void add_figure(Json& json, const char* key, const char* range_key, const Candidate& one,
                const Figure& of_seconds) {
  const std::optional<std::array<double, 2>>& ends = one.duration_range_s;
  json[key] = one.run ? Json(of_seconds(one.run->total_s())) : Json();
  json[range_key] = ends ? Json{of_seconds(ends->front()), of_seconds(ends->back())} : Json();
}

Json tariff_json(const Tariff& tariff, const Candidate& one) {
  Json json{{"kind", tariff.kind},
            {"purchase_cost", tariff.purchase},
            {"fixed_cost", tariff.fixed},
            {"cost_per_hour", tariff.per_hour}};
  add_figure(json, "cost", "cost_range", one, [&](double seconds) { return tariff.cost(seconds); });
  return json;
}

Json run_json(const LongRun& run, const Hazards& hazards, double step_s) {
  return {{"training_s", run.training_s},
          {"checkpointing_s", run.checkpointing_s},
          {"lost_s", run.lost_s},
          {"checkpoints", run.checkpoints},
          {"checkpoint_s", hazards.checkpoint_s},
          {"interval_steps", run.interval_steps},
          {"interval_s", run.interval_steps * step_s},
          {"expected_failures", run.failures},
          {"between_failures_s", nullable(hazards.between_failures_s)},
          {"restart_s", hazards.restart_s}};
}

Json candidate_json(const Candidate& one, const Undertaking& undertaking) {
  const Prediction& prediction = one.answer.outcome.prediction;
  const std::optional<double>& deadline_s = undertaking.deadline_s;
  Json json{{"name", one.name},
            {"gpus", one.gpus()},
            {"gpus_used", prediction.devices.size()},
            {"fits", prediction.fits()},
            {"steps", one.steps}};
  add_figure(json, "duration_s", "duration_range_s", one, [](double seconds) { return seconds; });
  add_figure(json, "gpu_hours", "gpu_hours_range", one,
             [&](double seconds) { return seconds / 3600 * one.gpus(); });
  Json tariffs = Json::array();
  for (const Tariff& tariff : one.tariffs) tariffs.push_back(tariff_json(tariff, one));
  for (const char* key : {"cost", "cost_range"}) {
    json[key] = tariffs.empty() ? Json() : tariffs[0][key];
  }
  json["tariffs"] = tariffs;
  json["meets_deadline"] = one.meets(deadline_s);
  json["deadline_is_tight"] = one.meets(deadline_s) && deadline_s && one.duration_range_s &&
                              one.duration_range_s->back() > *deadline_s;
  json["on_frontier"] = one.is_on_frontier;
  json["run"] = one.run ? run_json(*one.run, one.hazards, to_seconds(prediction.step)) : Json();
  json["plan"] = Json::parse(plan_json(one.answer));
  return json;
}

Json prices_json(const Prices& prices) {
  Json json = Json::object();
  for (const auto& [type, price] : prices.by_gpu) {
    json[type] = {{"per_gpu_hour", nullable(price.per_gpu_hour)},
                  {"per_node_hour", nullable(price.per_node_hour)},
                  {"gpus_per_node", nullable(price.gpus_per_node)},
                  {"purchase", nullable(price.purchase)},
                  {"watts", nullable(price.watts)},
                  {"per_kwh", nullable(price.per_kwh)},
                  {"lifetime_years", nullable(price.lifetime_years)}};
  }
  return json;
}

}  // namespace

std::string capacity_json(const Largest& largest) {
  Json json = heading("largest");
  json["max"] = name_of(largest.dimension);
  json["value"] = value_json(largest.value);
  json["next"] = value_json(largest.next);
  json["stopped_by"] = largest.obstacle;
  json["shortfall_bytes"] = largest.shortfall.count;
  json["proved"] = largest.is_proved;
  json["trials"] = Json::array();
  for (const SizeTrial& trial : largest.trials) {
    json["trials"].push_back({{"value", value_json(trial.value)},
                              {"size", trial.size},
                              {"fits", trial.step.has_value()},
                              {"step_s", trial.step ? Json(to_seconds(*trial.step)) : Json()},
                              {"samples_per_s", trial.step ? Json(trial.samples_per_s) : Json()}});
  }
  json["assumptions"] = largest.answer.assumptions;
  json["warnings"] = largest.answer.warnings;
  json["plan"] = Json::parse(plan_json(largest.answer));
  return json_text(json);
}

std::string capacity_json(const Comparison& comparison) {
  const Undertaking& undertaking = comparison.undertaking;
  Json json = heading("compare");
  json["cheapest"] = nullable(comparison.cheapest);
  json["fewest_gpus"] = nullable(comparison.fewest_gpus);
  json["fastest"] = nullable(comparison.fastest);
  json["currency"] = undertaking.prices ? undertaking.prices->currency : "";
  json["inputs"] = {{"tokens", nullable(undertaking.tokens)},
                    {"samples", nullable(undertaking.samples)},
                    {"deadline_s", nullable(undertaking.deadline_s)},
                    {"prices", undertaking.prices ? prices_json(*undertaking.prices) : Json()}};
  json["assumptions"] = comparison.assumptions;
  json["warnings"] = comparison.warnings;
  json["candidates"] = Json::array();
  for (const Candidate& one : comparison.candidates) {
    json["candidates"].push_back(candidate_json(one, undertaking));
  }
  return json_text(json);
}

}  // namespace pipeplan
