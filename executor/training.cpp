#include <numbers>

#include "executor/tasks.h"
#include "executor/weight_files.h"
#include "store/run_folder.h"

namespace pipeplan {
namespace {

constexpr const char* first_moment = ".exp_avg";
constexpr const char* second_moment = ".exp_avg_sq";

class Trainer {
 public:
  explicit Trainer(const Workplace& place)
      : place_(place),
        options_(place.order.training),
        folder_(place.assignment, options_),
        held_out_(held_out_samples(place.job(), options_)),
        data_(place.graph(), place.job(), options_, held_out_),
        steps_(total_steps()),
        progress_(open_folder()),
        resumed_from_(progress_.steps),
        rank_(place, data_, weights()) {
    if (resumed_from_ > 0) read_moments();
  }

  void run() {
    if (const auto samples = data_.training_samples();
        samples && *samples < place_.job().global_batch) {
      note(c10::str("warning: a batch repeats samples, since there are only ", *samples,
                    " to train on"));
    }
    if (resumed_from_ > 0 && resumed_from_ >= steps_) note("that is as far as --steps goes");
    if (resumed_from_ == 0 || resumed_from_ >= steps_) evaluate();
    while (progress_.steps < steps_) {
      step();
      const auto is_due = [&](int every) {
        return progress_.steps == steps_ || (every > 0 && progress_.steps % every == 0);
      };
      if (is_due(options_.save_every) && saves()) save_checkpoint();
      if (is_due(options_.eval_every)) evaluate();
    }
    const RankReport own = memory_report(place_.device);
    if (saves()) save_model();
    send_report(
        place_, own,
        {.resumed_from = resumed_from_, .model_folder = saves() ? folder_.model().string() : ""});
  }

 private:
  bool saves() const { return !options_.out.empty(); }
  bool leads() const { return place_.mesh.rank() == 0; }

  int total_steps() const {
    constexpr int synthetic_steps = 10;
    if (options_.steps >= 0) return options_.steps;
    const std::optional<std::int64_t> samples = data_.training_samples();
    if (!samples) return synthetic_steps;
    return static_cast<int>(
        std::clamp<std::int64_t>(*samples / place_.job().global_batch, 1, 1 << 30));
  }

  Progress open_folder() {
    const Progress fresh{.loss_scale = first_loss_scale(place_.job())};
    if (!saves()) return fresh;
    const int latest = leads() ? folder_.open() : 0;
    if (latest > 0) note(folder_.check_resumable(latest));
    const int step = std::stoi(place_.mesh.share(std::to_string(latest)));
    folder_.check_shared();
    return step == 0 ? fresh : folder_.read_progress(step);
  }

  void note(const std::string& text) const {
    if (leads()) place_.pulse.send(EventKind::note, text);
  }

  Filler weights() const {
    if (resumed_from_ == 0) return initial_weights(place_, false);
    const Filler frozen = place_.job().lora ? initial_weights(place_, false) : nullptr;
    return [&graph = place_.graph(), frozen, saved = folder_.tensors_at(resumed_from_)](
               const Weight& weight, const at::Tensor& destination) {
      if (!weight.spec.trainable) return frozen(weight, destination);
      read_weight(*saved, graph, weight, "", destination);
    };
  }

  std::vector<std::pair<std::string, at::Tensor>> moments() {
    return {{first_moment, rank_.optimizer().first_moments()},
            {second_moment, rank_.optimizer().second_moments()}};
  }

  void read_moments() {
    const TensorFiles saved(folder_.checkpoint(resumed_from_));
    for (const auto& [suffix, flat] : moments()) {
      for (const Weight& weight : rank_.parameters().all()) {
        if (!weight.spec.trainable) continue;
        read_weight(saved, place_.graph(), weight, suffix, Parameters::part_of(flat, weight));
        place_.pulse.advance();
      }
    }
  }

  // It rises in a straight line, and then stays or falls to zero along a cosine.
  double learning_rate(int step) const {
    if (step < options_.warmup) return options_.learning_rate * (step + 1) / options_.warmup;
    if (!options_.cosine) return options_.learning_rate;
    const double done = 1.0 * (step - options_.warmup) / (steps_ - options_.warmup);
    return options_.learning_rate * (1 + std::cos(std::numbers::pi * done)) / 2;
  }

  void update(const StepTotals& totals) {
    constexpr int steps_until_doubling = 1000;
    const bool is_scaled = place_.job().compute == DType::fp16;
    if (!std::isfinite(totals.gradient_norm)) {
      if (!is_scaled || progress_.loss_scale <= 1) {
        throw std::runtime_error(
            "the gradients are not finite, so they were not applied. Lower --lr");
      }
      rank_.parameters().gradients().zero_();
      progress_.loss_scale /= 2;
      progress_.steps_at_scale = 0;
      return;
    }
    const double excess = options_.clip > 0 ? (totals.gradient_norm + 1e-6) / options_.clip : 1;
    rank_.optimizer().update({++progress_.updates, learning_rate(progress_.steps),
                              options_.weight_decay, options_.beta1, options_.beta2,
                              progress_.loss_scale * std::max(excess, 1.0)});
    if (is_scaled && ++progress_.steps_at_scale == steps_until_doubling) {
      progress_.loss_scale *= 2;
      progress_.steps_at_scale = 0;
    }
  }

  template <typename Work>
  void timed(StepReport report, const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work(report);
    // Stages update side by side, and the step is over when the slowest has.
    place_.mesh.barrier();
    report.seconds = to_seconds(std::chrono::steady_clock::now() - start);
    report.step = progress_.steps;
    report.steps = steps_;
    if (leads()) place_.pulse.send(EventKind::step, encode(report));
  }

  void step() {
    StepSettings settings{progress_.steps, progress_.loss_scale};
    if (held_out_ == 0 && progress_.steps + 1 == steps_) {
      settings.on_prediction = batch_saver(false, settings.step * place_.job().global_batch);
    }
    timed({.samples = place_.job().global_batch, .learning_rate = learning_rate(progress_.steps)},
          [&](StepReport& report) {
            const StepTotals totals =
                rank_.run_step(settings, [&](const StepTotals& sums) { update(sums); });
            report.loss = totals.loss;
            report.gradient_norm = totals.gradient_norm;
            ++progress_.steps;
          });
  }

  void evaluate() {
    if (held_out_ == 0) return;
    timed({.is_evaluation = true, .samples = held_out_}, [&](StepReport& report) {
      report.loss = rank_.evaluate(held_out_, batch_saver(true, 0));
      if (!std::isfinite(report.loss)) throw std::runtime_error("the held-out loss is not finite");
    });
  }

  std::function<void(const at::Tensor&)> batch_saver(bool is_held_out, std::int64_t first) const {
    if (options_.save_batch.empty() || place_.role().replica != 0) return nullptr;
    return [=, this](const at::Tensor& prediction) {
      save_batch({is_held_out, first, prediction.size(0)}, prediction);
    };
  }

  void save_batch(const SampleRange& range, const at::Tensor& prediction) const {
    const Graph& graph = place_.graph();
    std::vector<TensorToWrite> tensors{tensor_to_write("prediction", prediction)};
    for (OperatorId id = 0; id < boost::num_vertices(graph.operators); ++id) {
      const Operator& node = graph.operators[id];
      if (const auto* input = std::get_if<Input>(&node.operation)) {
        tensors.push_back(tensor_to_write(node.name.substr(node.name.rfind('.') + 1),
                                          data_.feed(*input, range, c10::kCPU)));
      }
    }
    write_tensors(options_.save_batch, tensors);
  }

  // Replicas are equal, so only the first writes.
  void write_draft(const std::vector<std::pair<std::string, at::Tensor>>& flats) {
    if (leads()) folder_.begin_draft();
    place_.mesh.barrier();
    if (place_.role().replica == 0) {
      std::vector<TensorToWrite> tensors;
      for (const auto& [suffix, flat] : flats) {
        std::ranges::move(
            tensors_to_write(place_.graph(), rank_.parameters(), flat, suffix, place_.pulse),
            std::back_inserter(tensors));
      }
      write_tensors(folder_.draft_file(place_.role().stage), tensors);
    }
    place_.mesh.barrier();
  }

  void save_checkpoint() {
    place_.pulse.begin("writing a checkpoint");
    std::vector<std::pair<std::string, at::Tensor>> flats = moments();
    flats.emplace_back("", rank_.parameters().masters());
    write_draft(flats);
    if (leads()) folder_.commit_checkpoint(progress_);
  }

  void save_model() {
    place_.pulse.begin("writing the model");
    write_draft({{"", rank_.parameters().values()}});
    if (leads()) folder_.commit_model();
  }

  const Workplace& place_;
  const TrainingOptions& options_;
  RunFolder folder_;
  int held_out_;
  Dataset data_;
  int steps_;
  Progress progress_;
  int resumed_from_;
  Rank rank_;
};

}  // namespace

void train(const Workplace& place) { Trainer(place).run(); }

}  // namespace pipeplan
