#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/memory.h"
#include "core/plan.h"

namespace pipeplan {

enum class Implementation {
  fused,     // One kernel, which saves the least.
  eager,     // A PyTorch call for each arithmetic step.
  upcast,    // Eager, on an fp32 copy of the input.
  in_place,  // It adds to a kept gradient, or works inside one fp32 copy of its input.
  direct,    // pipeplan's own, in runtime/kernels/: LibTorch calls that write in place.
  direct_on_cpu,
};

// By operator name. An operator that is not listed is fused.
using Implementations = std::map<std::string, Implementation, std::less<>>;

enum class Transfer {
  delay,       // Occupies nobody.
  overlapped,  // Runs beside compute, from one buffer at the sender to one at the receiver.
  blocking,    // Both ranks stop until it is over.
};

// The generation of FlashAttention. cuDNN's kernels count as the third.
enum class FlashKernel { first, second, third };

// How fast kernels run in training, against the fit to their timings alone.
struct KernelPace {
  double matmul = 1;
  double unaligned = 1;  // Beside that, for products whose rows do not start at 16-byte bounds.
  double attention = 1;
  double elementwise = 1;
};

// What the Python side of a framework takes. Only the last two keep the GPU waiting regardless.
struct HostTimes {
  double backward_share = 1;  // Of the forward's time for a kernel.
  Duration per_collective{};
  Duration beside_network{};  // More for each member of that team, if the pipeline spans nodes.
  Duration per_pass{};        // Of a stage over a micro-batch.
  Duration per_step{};
};

enum class GradientLife {
  step,      // From its start.
  backward,  // The step has one micro-batch, and starts with none.
  layer,     // Each is applied and freed as soon as it is made.
};

// Where one trainer differs from the plain way to run a model.
struct Habits {
  bool fuses_projections = false;  // Queries, keys and values are one matrix, as are gate and up.
  bool multiplies_in_fp8 = false;
  bool drops_adapter_inputs = false;
  bool widens_adapters = false;    // They compute in fp32.
  bool widens_stream = false;      // So does all between the products.
  bool widens_modulation = false;  // A diffusion block's is not stored as its other matrices are.
  bool encodes_captions = false;   // SDXL's text encoders are in its first layer.
  bool runs_makers_code = false;   // HunyuanVideo is Tencent's modules, not those of diffusers.
  bool keeps_logits = false;       // Through the backward.
  bool keeps_last_logits = false;  // And those of the micro-batch before.
  bool retains_graph = false;      // A split backward frees nothing until its second part.
  bool chunks_head = false;        // Autograd then sums its gradient over the chunks of logits.
  int logit_chunks = 1;
  std::vector<std::string> recomputed;  // The ends of operators' names. Empty: all of a block's.

  GradientLife gradient_life = GradientLife::step;
  bool keeps_narrow_gradients = false;  // Beside their fp32 sums.
  bool keeps_spare_gradients = false;   // An unused one for each shape of a block's matrices.
  std::optional<int> bucketed_zero;     // At this stage, replicas keep a bucket for every gradient.
  std::optional<int> flattened_zero;    // At this one, they sum one flat copy after the last pass.
  std::map<MemoryKind, double> on_host;  // Shares that stream from there beside the compute.
};

// A framework as data: what it can express and how it behaves. The defaults are those of the
// textbook machine.
struct Target {
  std::string name;

  // What it can express. An empty list allows everything.
  std::vector<std::string> families;
  std::vector<ScheduleKind> schedules;
  std::vector<DType> weight_types;
  bool chooses_lora_targets = true;
  bool recomputes_per_stage = true;
  bool swaps_blocks = false;             // With one stage and an adapter only.
  bool is_executor = false;              // pipeplan's own, which is what `profile` measures.
  bool counts_recomputed_blocks = true;  // Otherwise a stage recomputes all its blocks, or none.
  bool recomputes_selectively = true;
  std::vector<Offload> offloads{Offload::none};
  bool offloads_per_stage = true;
  bool splits_tensors = true;
  bool splits_tensors_per_stage = true;              // Ranks may differ in their degree.
  std::vector<bool> sequence_parallel{false, true};  // With a degree above one.
  bool splits_context = true;
  bool splits_experts = true;
  std::vector<int> zero_stages{0, 1, 2, 3};
  std::vector<int> zero_stages_in_pipeline{0, 1, 2, 3};
  // It runs these too, but not with a split of one's choice, so no search picks them by itself.
  std::vector<ScheduleKind> pinned_schedules;
  std::vector<int> pinned_zero_stages;
  bool allows_unequal_shares = true;
  bool ties_across_ranks = true;  // Otherwise a tied embedding rules out a pipeline.
  // Its own rule about a pipeline's size, if any: what it needs, where this does not meet it.
  std::optional<std::string> (*unmet_need)(ScheduleKind, int ranks, int chunks,
                                           int microbatches) = nullptr;

  // What it does when the user does not say.
  int default_microbatches = 8;
  Recompute default_recompute = Recompute::none;
  std::string default_partition = "uniform";
  bool partition_counts_frozen = false;
  double default_margin = 0;
  std::vector<std::string> assumptions;

  // Time.
  Implementations implementations;
  Transfer transfer = Transfer::delay;
  bool steps_optimizer = false;
  bool fuses_optimizer = true;
  bool inputs_need_gradients = false;
  bool sends_skips_directly = true;  // Otherwise a stage talks only to its neighbours.
  bool sends_rotary_table = false;   // From stage to stage, with each micro-batch.
  Duration host_time_per_kernel{};
  bool overlaps_gradient_sum = false;   // With a stage's last backward.
  bool overlaps_weight_gather = false;  // With a stage's forward.
  bool scatters_boundaries = true;  // A tensor team sends one copy between them, and gathers it.
  FlashKernel flash = FlashKernel::third;
  HostTimes host;
  std::map<std::string, KernelPace> paces;  // By GPU type.
  double optimizer_traffic = 1;
  double tensor_exposure = 1;    // Of a tensor team's collectives, the share that a pass waits for.
  double regather_exposure = 0;  // The same for the backward's gathers of a product's input.
  double overlap_loss = 0;       // Of a transfer beside compute, the share that the compute loses.
  double table_slowdown = 1;     // A layer in a step, against the same timed alone.

  // Memory.
  bool keeps_master_weights = true;
  bool counts_working_memory = false;
  bool quantises_on_device = false;
  int input_copies = 0;     // Of what a stage receives, for each micro-batch in flight.
  int receive_buffers = 0;  // On each connection.
  bool buffers_each_microbatch = false;  // It has that many for every micro-batch of the step.
  bool sums_gradients_in_fp32 = false;
  int send_buffers = 0;  // Without one, a stage's output stays until its backward.
  Bytes reduce_bucket;   // Gradients are copied into one to be summed over replicas.
  Bytes context;
  Bytes communicator;
  Bytes host_process;
  double resident_slack = 0;
  double transient_slack = 0;
  double flat_copy_slack = 0;   // Of a flat copy of the gradients, what activations cannot reuse.
  double activation_scale = 1;  // What its blocks save, against the graph's count.
  Bytes workspace;              // That libraries take from the allocator, and keep.

  Habits habits;

  template <typename Value>
  static bool allows(const std::vector<Value>& list, const Value& value) {
    return list.empty() || std::ranges::count(list, value) > 0;
  }
};

}  // namespace pipeplan
