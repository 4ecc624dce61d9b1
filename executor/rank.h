#pragma once

#include "executor/channel.h"
#include "executor/dataset.h"
#include "launch/assignment.h"
#include "runtime/adamw.h"
#include "runtime/interpreter.h"

namespace pipeplan {

// What every part of a rank's work needs.
struct Workplace {
  const Order& order;
  const Assignment& assignment;
  Device& device;
  Mesh& mesh;
  Pulse& pulse;

  const Graph& graph() const { return assignment.graph; }
  const Job& job() const { return assignment.stored.job; }
  const RankRole& role() const { return assignment.map.ranks[mesh.rank()]; }
  int replicas() const { return assignment.stored.plan.replicas(); }
};

// fp16 gradients would underflow unless the loss is scaled up.
inline double first_loss_scale(const Job& job) { return job.compute == DType::fp16 ? 4096 : 1; }

struct StepSettings {
  std::int64_t step = 0;  // From 0. It decides the data and the dropout.
  double loss_scale = 1;
  bool drops = true;
  std::function<void(const at::Tensor&)> on_prediction;  // Sees the first micro-batch's.
};

// Over all ranks.
struct StepTotals {
  double loss = 0;
  double gradient_norm = 0;
};

// Micro-batch `index` of a step, counted over all replicas.
Batch training_batch(const Workplace& place, const Dataset& data, const StepSettings& settings,
                     int index);

// One rank following its program.
class Rank {
 public:
  Rank(const Workplace& place, const Dataset& data, const Filler& fill);

  // `update` stands for the program's last instruction.
  StepTotals run_step(const StepSettings& settings,
                      const std::function<void(const StepTotals&)>& update);

  // The mean loss of the first held-out samples. `on_prediction` sees this replica's first batch.
  double evaluate(std::int64_t samples,
                  const std::function<void(const at::Tensor&)>& on_prediction = nullptr);

  const Parameters& parameters() const { return parameters_; }
  AdamW& optimizer() { return optimizer_.value(); }
  void drop_optimizer() { optimizer_.reset(); }

  // Told when each has been launched.
  std::function<void()> on_instruction = [] {};
  std::function<void(int layer, Pass pass)> on_layer = [](int, Pass) {};

 private:
  void connect();
  void forward(const StepSettings& settings, int microbatch);
  void backward(int microbatch);
  StepTotals sum_totals(double loss_scale);
  void flush();

  const Workplace& place_;
  const Dataset& data_;
  Parameters parameters_;
  std::optional<AdamW> optimizer_;
  Interpreter interpreter_;
  std::unique_ptr<Channel> activations_in_;
  std::unique_ptr<Channel> activations_out_;
  std::unique_ptr<Channel> gradients_in_;
  std::unique_ptr<Channel> gradients_out_;
  std::optional<Team> tied_;
  std::optional<Team> replicas_;

  std::map<int, Tape> tapes_;
  Tensors outgoing_;
  at::Tensor totals_;  // The loss and the squared norm.
};

}  // namespace pipeplan
