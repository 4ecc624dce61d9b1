#include <fmt/core.h>

#include "core/cluster_file.h"
#include "core/limits.h"
#include "core/plan_file.h"
#include "core/quantity.h"

namespace pipeplan {
namespace {

const char* const use_flags =
    "undo the edit, and change a plan with flags, as in `pipeplan simulate PLAN --split 16`";

template <typename Enum>
Enum read_name(const JsonView& value) {
  return parse_name<Enum>(value.text(), value.place());
}

void check_format(const JsonView& file) {
  const std::optional<JsonView> format = file.find("format");
  if (!format || format->text() != plan_format) {
    file.fail("this is not a plan file", "write one with `pipeplan plan ... -o plan.json`");
  }
  const JsonView version = file.at("version");
  if (version.integer(1, limits::dimension) > plan_format_version) {
    version.fail(fmt::format("the plan has format version {}, and this pipeplan reads up to {}",
                             version.text(), plan_format_version),
                 "upgrade pipeplan");
  }
}

ModelSource read_model(const JsonView& model) {
  ModelSource source{.name = model.at("name").text(), .config = model.find("config")};
  if (source.config) return source;
  const JsonView table = model.at("table");
  for (const JsonView& row : table.items()) {
    std::map<std::string, std::string> cells;
    for (const std::string& column : row.keys()) cells[column] = row.at(column).text();
    source.table.push_back(parse_layer_row(cells, table.place(), row.place()));
  }
  if (source.table.empty()) table.fail("the table has no layers", use_flags);
  return source;
}

Job read_job(const JsonView& json) {
  json.allow_only({"global_batch", "micro_batch", "eval_micro_batch", "weights", "compute",
                   "optimizer", "seq", "resolution", "frames", "lora"});
  Job job{.global_batch = json.at("global_batch").integer(1, limits::batch),
          .micro_batch = json.at("micro_batch").integer(1, limits::batch),
          .eval_micro_batch = json.at("eval_micro_batch").integer(1, limits::batch),
          .weights = read_name<DType>(json.at("weights")),
          .compute = read_name<DType>(json.at("compute")),
          .optimizer = read_name<Optimizer>(json.at("optimizer"))};
  if (const auto seq = json.find("seq")) job.seq = seq->integer(1, limits::dimension);
  if (const auto frames = json.find("frames")) job.frames = frames->integer(1, limits::dimension);
  if (const auto size = json.find("resolution")) {
    job.resolution = parse_resolution(size->text(), size->place());
  }
  if (const auto lora = json.find("lora")) {
    job.lora = Lora{.rank = lora->at("rank").integer(1, limits::lora_rank)};
    for (const JsonView& name : lora->at("targets").items()) {
      job.lora->targets.push_back(name.text());
    }
  }
  return job;
}

Stage read_stage(const JsonView& json) {
  Stage stage{.first_layer = json.at("first_layer").integer(0, limits::layers),
              .end_layer = json.at("end_layer").integer(1, limits::layers),
              .memory = {read_name<Recompute>(json.at("recompute")),
                         json.at("swapped_blocks").integer(0, limits::layers)},
              .tensor_parallel = json.at("tp").integer(1, 1),
              .gpus = json.at("gpus").integers(0, limits::gpus)};
  if (stage.gpus.empty()) json.fail("the stage has no GPU", use_flags);
  return stage;
}

ReplicaGroup read_group(const JsonView& json) {
  ReplicaGroup group{.microbatches = json.at("microbatches").integer(1, limits::microbatches)};
  for (const JsonView& entry : json.at("stages").items()) {
    const Stage stage = read_stage(entry);
    const bool is_first = group.stages.empty();
    if (stage.first_layer != (is_first ? 0 : group.stages.back().end_layer)) {
      entry.fail("the stage does not start where the one before it ends", use_flags);
    }
    if (!is_first && stage.gpus.size() != group.stages.back().gpus.size()) {
      entry.fail("the stages have unequal numbers of replicas", use_flags);
    }
    group.stages.push_back(stage);
  }
  if (group.stages.empty()) json.fail("the group has no stage", use_flags);
  return group;
}

bool same_work(const ReplicaGroup& left, const ReplicaGroup& right) {
  return left.microbatches == right.microbatches &&
         std::ranges::equal(left.stages, right.stages, [](const Stage& one, const Stage& other) {
           return one.end_layer == other.end_layer && one.memory == other.memory;
         });
}

Plan read_groups(const JsonView& file) {
  Plan plan{.schedule = read_name<ScheduleKind>(file.at("layout").at("schedule"))};
  for (const JsonView& entry : file.at("groups").items()) {
    plan.groups.push_back(read_group(entry));
    if (!same_work(plan.groups.front(), plan.groups.back())) {
      entry.fail("the groups differ in more than their GPUs", use_flags);
    }
  }
  if (plan.groups.empty()) file.at("groups").fail("the plan has no group", use_flags);
  const int layers = file.at("model").at("layers").integer(1, limits::layers);
  if (const int covered = plan.stages().back().end_layer; covered != layers) {
    file.at("groups").fail(
        fmt::format("the stages hold {} of the model's {}", counted(covered, "layer"), layers),
        use_flags);
  }
  return plan;
}

// An edit to the summary must not be ignored in silence.
void check_summary(const JsonView& layout, const Plan& plan, const Job& job) {
  const auto expect = [&](const std::string& key, const std::string& value) {
    const JsonView stated = layout.at(key);
    if ((stated.is_list() ? join(stated.integers(0, limits::gpus)) : stated.text()) != value) {
      stated.fail("this summary disagrees with the rest of the plan", use_flags);
    }
  };
  expect("split", join(plan.split()));
  expect("order", join(plan.gpu_order()));
  expect("tp", std::to_string(plan.stages().front().tensor_parallel));
  expect("pp", std::to_string(plan.stage_count()));
  expect("dp", std::to_string(plan.replicas()));
  expect("micro_batch", std::to_string(job.micro_batch));
  expect("microbatches", std::to_string(plan.microbatches()));
  expect("microbatches", std::to_string(job.microbatches() / plan.replicas()));
  expect("recompute", join(name_list(plan.recompute()), ","));
  expect("swapped_blocks", std::to_string(plan.swapped_blocks()));
}

}  // namespace

StoredPlan read_plan(const JsonView& file) {
  check_format(file);
  const JsonView inputs = file.at("inputs");
  const JsonView margin = inputs.at("margin");
  StoredPlan stored{.model = read_model(inputs.at("model")),
                    .job = read_job(inputs.at("job")),
                    .cluster = read_cluster(inputs.at("cluster")),
                    .target = inputs.at("target").text(),
                    .margin = parse_share(margin.text(), margin.place()),
                    .plan = read_groups(file)};
  if (const auto operators = inputs.find("operators")) stored.operators = operators->text();
  check_summary(file.at("layout"), stored.plan, stored.job);
  return stored;
}

}  // namespace pipeplan
