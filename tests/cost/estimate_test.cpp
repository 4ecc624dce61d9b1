#include "cost/kernel_time.h"
#include "cost/liveness.h"
#include "cost/profile.h"
#include "model/family.h"
#include "model/presets.h"
#include "model/registry.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

GpuProfile estimate(const char* preset, const Job& job, const Target& target = {}) {
  return estimate_profile(preset_config(preset), job, target, {"h100"}).by_gpu.at("h100");
}

double in_mebibytes(Bytes size) { return size.real() / mebibytes(1).real(); }

// Both figures were measured in PyTorch, and leave out half a MiB of statistics.
TEST(Estimate, ALlamaBlockSavesWhatPyTorchSaves) {
  const Target eager{.implementations = named_implementations("eager", "")};
  EXPECT_NEAR(in_mebibytes(estimate("llama-3.1-8b", {.seq = 4096}, eager).layers[1].memory.saved),
              784.5, 0.1);
  EXPECT_NEAR(in_mebibytes(estimate("llama-3.1-8b", {.seq = 4096}).layers[1].memory.saved), 544.5,
              0.1);
}

TEST(Estimate, WanSendsItsConditioningAcrossEveryCut) {
  const Job job{.resolution = Resolution{512, 512}, .frames = 17, .lora = Lora{32}};
  const GpuProfile gpu =
      estimate("wan2.1-t2v-14b", job, {.inputs_need_gradients = true, .sends_rotary_table = true});
  const std::int64_t row = std::int64_t{5120} * 2;
  const std::int64_t rotary_table = std::int64_t{1024} * 64 * 8;
  const ActivationMemory& block = gpu.layers[20].memory;
  EXPECT_EQ(block.checkpoint.count, 5120 * row);
  EXPECT_EQ(block.output_gradient.count, (5120 + 512 + 1 + 6) * row);
  EXPECT_EQ(block.output.count, block.output_gradient.count + rotary_table);
}

TEST(Estimate, MatrixProductsComeToSixFlopsAWeightAndToken) {
  const Graph graph = build_graph(preset_config("llama-3.1-8b"), {.seq = 1000});
  std::int64_t flops = 0;
  for (OperatorId id = graph.layers[5].first; id < graph.layers[5].end; ++id) {
    const Footprint footprint = graph.footprint(id, {});
    for (const auto& pass : {footprint.forward, footprint.backward}) {
      for (const Kernel& kernel : pass) {
        if (const auto* product = std::get_if<MatmulKernel>(&kernel)) {
          flops += 2 * product->m * product->n * product->k;
        }
      }
    }
  }
  EXPECT_EQ(flops, std::int64_t{6} * 1000 * (2 * 4096 * 4096 + 2 * 4096 * 1024 + 3 * 4096 * 14336));
}

TEST(Estimate, CountsBytesAParameterByTypeAndOptimizer) {
  const auto per_parameter = [](Job job, bool has_master) {
    job.seq = 128;
    const GpuProfile gpu = estimate("llama-3.1-8b", job, {.keeps_master_weights = has_master});
    return gpu.layers[1].state.resident.total().real() / 218112000;
  };
  EXPECT_DOUBLE_EQ(per_parameter({}, true), 2 + 2 + 4 + 8);
  EXPECT_DOUBLE_EQ(per_parameter({.weights = DType::fp32, .compute = DType::fp32}, true),
                   4 + 4 + 8);
  EXPECT_DOUBLE_EQ(per_parameter({}, false), 2 + 2 + 4);
  EXPECT_DOUBLE_EQ(per_parameter({.optimizer = Optimizer::sgd}, false), 2 + 2);
  // diffusion-pipe's issue 339 counts 10 bytes with Kahan summation.
  EXPECT_DOUBLE_EQ(per_parameter({.optimizer = Optimizer::adamw_optimi}, false), 10);
  EXPECT_NEAR(per_parameter({.optimizer = Optimizer::adamw8bit}, false), 6.03, 0.01);
  EXPECT_NEAR(per_parameter({.weights = DType::float8, .lora = Lora{1}}, false), 1, 0.01);
  // The QLoRA paper gives 4.127 bits with double quantisation.
  EXPECT_NEAR(per_parameter({.weights = DType::nf4, .lora = Lora{1}}, false), 4.127 / 8, 0.005);
}

// This checks that the C++ computes what the constants were fitted for; it is no held-out error.
TEST(KernelTime, FollowsTheMeasuredMatrixProducts) {
  SKIP_WITHOUT_REFERENCE();
  std::map<std::string, std::vector<double>> errors;
  for (const Record& row : reference_table("published/kernels/gemm_aiconfigurator.csv")) {
    const GpuSpec& gpu = *find_gpu(row.at("gpu"));
    const double measured_s = std::stod(row.at("time_ms")) / 1e3;
    if (measured_s < 2e-4 || gpu.name == "b200") continue;  // The B200 follows its training table.
    const MatmulKernel kernel{std::stoll(row.at("m")), std::stoll(row.at("n")),
                              std::stoll(row.at("k"))};
    errors[gpu.name].push_back(
        std::abs(KernelTimer(gpu, DType::bf16).seconds(kernel) / measured_s - 1));
  }
  EXPECT_EQ(errors.size(), 5);
  for (const auto& [gpu, all] : errors) {
    EXPECT_LT(std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(all.size()), 0.10)
        << gpu;
  }
}

TEST(KernelTime, FollowsTheMeasuredAttention) {
  SKIP_WITHOUT_REFERENCE();
  const KernelTimer timer(*find_gpu("A100-PCIe-80GB"), DType::bf16);
  std::vector<double> errors;
  for (const Record& row : reference_table("published/kernels/attention_training_simumax.csv")) {
    if (row.at("gpu") != "A100-PCIe-80GB" || row.at("qk_head_dim") != "128") continue;
    const std::int64_t seq = std::stoll(row.at("seq"));
    const AttentionKernel kernel{std::stoll(row.at("batch")) * std::stoll(row.at("heads")), seq,
                                 static_cast<double>(seq) / 2, 128, row.at("direction") == "bwd"};
    errors.push_back(std::abs(timer.seconds(kernel) * 1e3 / std::stod(row.at("time_ms")) - 1));
  }
  ASSERT_GE(errors.size(), 4);
  EXPECT_LT(std::accumulate(errors.begin(), errors.end(), 0.0) / static_cast<double>(errors.size()),
            0.10);
}

TEST(KernelTime, ASlowHostSetsThePaceOfSmallKernels) {
  const KernelTimer timer(*find_gpu("h100"), DType::bf16);
  const std::vector<Kernel> kernels{MemoryKernels{{64}, 3}, MatmulKernel{8, 8, 8}};
  EXPECT_EQ(timer.run(kernels, std::chrono::milliseconds(1)), std::chrono::milliseconds(4));
}

}  // namespace
}  // namespace pipeplan::testing
