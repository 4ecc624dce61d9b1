#include "store/run_folder.h"

#include <fmt/format.h>
#include <sys/file.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "core/files.h"
#include "core/staged_file.h"
#include "core/stored.h"
#include "store/model_folder.h"

namespace pipeplan {
namespace {

namespace fs = std::filesystem;

constexpr const char* marker = ".pipeplan-run";
constexpr std::size_t checkpoints_kept = 2;

Format checkpoint_format() { return {"pipeplan/checkpoint", 1, "checkpoint", "pipeplan run"}; }

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse_write(folder, error.value());
}

// Now, and not at the first checkpoint, when the steps before it would be lost.
void check_folder(const fs::path& folder) {
  if (::access((folder / ".").c_str(), W_OK) != 0 && errno != ENOENT) refuse_write(folder, errno);
}

void move(const fs::path& from, const fs::path& to) {
  sync_folder(from);
  if (::rename(from.c_str(), to.c_str()) != 0) refuse_write(to, errno);
  sync_folder(to.parent_path());
}

void remove_folder(const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  if (error) refuse_write(folder, error.value());
}

}  // namespace

RunFolder::RunFolder(const Assignment& assignment, const TrainingOptions& options)
    : assignment_(assignment), options_(options), folder_(options.out) {}

int RunFolder::open() {
  identity_ = run_identity(assignment_, options_);
  make_folder(folder_);
  const std::vector<int> found = saved_steps();
  const bool is_copy = !found.empty() && fs::exists(checkpoint(found.back()) / "state.json");
  if (!fs::exists(folder_ / marker) && !fs::is_empty(folder_) && !is_copy) {
    throw InputError("--output", quote(options_.out) + " holds files that are not a run's",
                     "name a new or empty folder");
  }
  lock_ = Descriptor(folder_ / marker, O_RDWR | O_CREAT);
  if (!lock_.is_open()) refuse_write(folder_, errno);
  // Some cluster file systems have no locks at all.
  if (::flock(lock_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError("--output", "another run is using " + quote(options_.out),
                     "wait for it, or name another folder");
  }
  const std::vector<int> steps = saved_steps();
  if (steps.empty() && fs::exists(model())) {
    throw InputError(
        "--output", quote(options_.out) + " holds a result, and no checkpoint to go on from",
        "name another folder; --init " + shell_word(model().string()) + " starts from that result");
  }
  return steps.empty() ? 0 : steps.back();
}

void RunFolder::check_shared() const {
  if (!fs::exists(folder_ / marker)) {
    throw InputError("--output", quote(options_.out) + " is not the same folder on every node",
                     "name one on a shared file system, or save nothing with --no-save");
  }
  for (const fs::path& folder : {folder_, folder_ / "checkpoints", model()}) check_folder(folder);
}

fs::path RunFolder::checkpoint(int step) const {
  return folder_ / "checkpoints" / fmt::format("step-{}", step);
}

fs::path RunFolder::draft_file(int stage) const {
  return draft() / fmt::format("stage-{}.safetensors", stage);
}

std::vector<int> RunFolder::saved_steps() const {
  std::vector<int> steps;
  std::error_code none_yet;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder_ / "checkpoints", none_yet)) {
    const std::string name = entry.path().filename();
    int step = 0;
    std::from_chars(name.data() + name.find('-') + 1, name.data() + name.size(), step);
    if (checkpoint(step).filename() == name) steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

std::string RunFolder::check_resumable(int step) const {
  const JsonView state = state_at(step);
  for (const auto& [key, own] : identity_) {
    const std::optional<JsonView> stored = state.at("run").find(key);
    if (stored && stored->text() != own) {
      throw InputError(printable(checkpoint(step).string()),
                       fmt::format("it is of a run with {} {}, and this one has {}", key,
                                   printable(stored->text()), own),
                       "resume with the same settings, or start a new run with another --output");
    }
  }
  const std::string before = state.at("optimizer").text();
  return "resuming from " + printable(checkpoint(step).string()) +
         (before == optimizer_flags(options_)
              ? ""
              : "\nwarning: that was trained with other settings: " + printable(before));
}

JsonView RunFolder::state_at(int step) const {
  JsonView state = JsonView::read(checkpoint(step) / "state.json");
  check_format(state, checkpoint_format());
  return state;
}

std::shared_ptr<TensorFiles> RunFolder::tensors_at(int step) const {
  try {
    return std::make_shared<TensorFiles>(checkpoint(step));
  } catch (const InputError& error) {
    throw InputError(printable(checkpoint(step).string()), "it is damaged: " + error.without_fix(),
                     "remove that folder, to resume from the checkpoint before it");
  }
}

Progress RunFolder::read_progress(int step) const {
  const JsonView state = state_at(step);
  constexpr int most = std::numeric_limits<int>::max();
  return {state.at("steps").integer(step, step), state.at("updates").integer(0, most),
          state.at("loss_scale").number(), state.at("steps_at_scale").integer(0, most)};
}

void RunFolder::begin_draft() const {
  remove_folder(draft());
  make_folder(draft());
}

void RunFolder::commit_checkpoint(const Progress& progress) const {
  write_file_atomically(draft() / "state.json",
                        json_text({{"format", checkpoint_format().name},
                                   {"version", checkpoint_format().version},
                                   {"steps", progress.steps},
                                   {"updates", progress.updates},
                                   {"loss_scale", progress.loss_scale},
                                   {"steps_at_scale", progress.steps_at_scale},
                                   {"optimizer", optimizer_flags(options_)},
                                   {"run", identity_}}));
  make_folder(folder_ / "checkpoints");
  sync_folder(folder_);
  move(draft(), checkpoint(progress.steps));
  const std::vector<int> steps = saved_steps();
  for (std::size_t i = 0; i + checkpoints_kept < steps.size(); ++i) {
    move(checkpoint(steps[i]), draft());  // So that half of it is never taken for a checkpoint.
    remove_folder(draft());
  }
}

void RunFolder::commit_model() const {
  std::vector<fs::path> parts;
  parts.reserve(assignment_.stored.plan.stage_count());
  for (int stage = 0; stage < assignment_.stored.plan.stage_count(); ++stage) {
    parts.push_back(draft_file(stage));
  }
  finish_model_folder(draft(), parts, assignment_, options_);
  const fs::path replaced = folder_ / "replaced";
  remove_folder(replaced);
  if (fs::exists(model())) move(model(), replaced);
  move(draft(), model());
  remove_folder(replaced);
}

}  // namespace pipeplan
