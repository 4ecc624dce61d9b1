#include "runs/observed.h"

#include <set>

#include "core/limits.h"
#include "core/quantity.h"

namespace pipeplan {
namespace {

const std::set<std::string> doubts_of_all{
    "suspect_row",   "columns_swapped",   "tflops_disagree",   "different_branch",
    "shared_job_id", "name_disagrees",    "split_unknown",     "ok_but_oom_in_log",
    "empty_stages",  "incomplete_config", "gpu_count_mismatch"};
const std::set<std::string> doubts_of_time{"suspect_time", "before_pp_fix", "slow_network",
                                           "power_limit_280w"};
const std::set<std::string> doubts_of_memory{"suspect_memory", "first_step_only",
                                             "lower_than_recipe_arithmetic"};

std::optional<Counter> known_counter(const std::string& kind) {
  if (kind.empty()) return Counter::whole;
  for (const auto& [counter, name] : names_of(Counter{})) {
    if (name == lowercase(kind)) return counter;
  }
  return std::nullopt;
}

double plausible(double value, const std::string& text, const std::string& place) {
  if (value < 1e-6 || value > limits::seconds) {
    throw InputError(place, quote(text) + " cannot have been measured", "leave the cell blank");
  }
  return value;
}

double positive(const std::string& text, const std::string& place) {
  return plausible(parse_number(text, place), text, place);
}

double step_seconds(const std::string& text) {
  return plausible(to_seconds(parse_duration(text, "step_s")), text, "step_s");
}

MemoryReading reading(Counter counter, const std::string& gib, const std::string& place) {
  return {counter, gibibytes(1).scaled(positive(gib, place))};
}

std::optional<double> step_of(const Cells& measured, const Cells& settings) {
  if (measured.has("step_s")) return step_seconds(measured.text("step_s"));
  if (!measured.has("tokens_per_s")) return std::nullopt;
  double tokens = 1;
  for (const char* column : {"seq", "micro_batch", "microbatches"}) {
    const std::optional<int> factor = settings.count(column, limits::dimension);
    if (!factor) return std::nullopt;
    tokens *= *factor;
  }
  return tokens / positive(measured.text("tokens_per_s"), "tokens_per_s");
}

void read_flag(const std::string& flag, Observed& observed) {
  const bool doubts_all = doubts_of_all.contains(flag);
  if (observed.time_doubt.empty() && (doubts_all || doubts_of_time.contains(flag))) {
    observed.time_doubt = flag;
  }
  if (observed.memory_doubt.empty() && (doubts_all || doubts_of_memory.contains(flag))) {
    observed.memory_doubt = flag;
  }
  for (const auto& [counter, name] : names_of(Counter{})) {
    const std::string start = "also_" + name + "_gib=";
    if (!flag.starts_with(start)) continue;
    observed.more_memory.push_back(reading(counter, flag.substr(start.size()), "flags"));
  }
}

}  // namespace

const Names<Counter>& names_of(Counter /*tag*/) {
  using enum Counter;
  static const Names<Counter> names{{whole, "nvidia_smi"},
                                    {allocated, "torch_allocated_max"},
                                    {reserved, "torch_reserved_max"},
                                    {reserved_first, "torch_reserved_rank0"},
                                    {allocated, "allocated"},
                                    {reserved, "reserved"}};
  return names;
}

Counter counter_of(const Cells& settings) {
  return known_counter(settings.text("mem_kind")).value_or(Counter::whole);
}

bool is_measured_column(const std::string& column) {
  static const std::set<std::string> columns{"status",       "flags",   "step_s",
                                             "tokens_per_s", "mem_gib", "mem_reserved_gib"};
  return columns.contains(column);
}

Observed observe(const Cells& measured, const Cells& settings) {
  Observed observed;
  for (const std::string& flag : measured.list("flags")) read_flag(flag, observed);
  const std::string status = lowercase(measured.text("status"));
  if (status == "error") return {};
  if (status == "oom") {
    observed.fits = false;
    return observed;
  }
  if (!status.empty() && status != "ok") {
    throw InputError("status", quote(status) + " is not supported", "use ok, oom or error");
  }
  observed.step_s = step_of(measured, settings);
  if (measured.has("mem_gib")) {
    observed.memory = reading(counter_of(settings), measured.text("mem_gib"), "mem_gib");
    if (!known_counter(settings.text("mem_kind"))) observed.memory_doubt = "unknown mem_kind";
  }
  if (measured.has("mem_reserved_gib")) {
    observed.more_memory.push_back(
        reading(Counter::reserved, measured.text("mem_reserved_gib"), "mem_reserved_gib"));
  }
  if (status == "ok" || observed.step_s || observed.memory) observed.fits = true;
  return observed;
}

}  // namespace pipeplan
