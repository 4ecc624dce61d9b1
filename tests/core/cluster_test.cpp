#include "core/cluster_file.h"
#include "core/gpu_catalog.h"
#include "core/gpu_list.h"
#include "core/quantity.h"
#include "data/embedded.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

using namespace std::chrono_literals;

Cluster listed(const std::string& list, std::optional<int> per_node = {}) {
  return resolve_cluster(parse_gpu_list(list, per_node, "--gpus"), false);
}

TEST(Catalog, MatchesNamesAsPeopleAndNvidiaSmiSpellThem) {
  const std::vector<std::pair<std::string, std::string>> spellings{
      {"NVIDIA GeForce RTX 4090", "rtx4090"},
      {"RTX-4090", "rtx4090"},
      {"4090", "rtx4090"},
      {"NVIDIA GeForce RTX 4080 SUPER", "rtx4080-super"},
      {"NVIDIA A100-SXM4-80GB", "a100-80g"},
      {"a100 40GB", "a100-40g"},
      {"NVIDIA H100 80GB HBM3", "h100"},
      {"NVIDIA H100 PCIe", "h100-pcie"},
      {"Tesla V100-SXM2-32GB", "v100-32g"},
      {"NVIDIA RTX 6000 Ada Generation", "rtx6000-ada"},
      {"A6000", "rtx-a6000"},
      {"NVIDIA B200", "b200"}};
  for (const auto& [typed, name] : spellings) EXPECT_EQ(canonical_gpu_type(typed), name);
  EXPECT_EQ(find_gpu("rtx4099"), nullptr);
  EXPECT_EQ(find_gpu("rtx2080"), nullptr) << "a smaller card must not pass for the 2080 Ti";
  EXPECT_TRUE(leaves_size_open("A100"));
  EXPECT_FALSE(leaves_size_open("a100-40g"));
}

TEST(Catalog, EachFigureHasASourceAndEachCardHasConstants) {
  const JsonView file = JsonView::parse(embedded_file("gpus.json"), "gpus.json");
  const JsonView constants = JsonView::parse(embedded_file("kernels.json"), "kernels.json");
  ASSERT_GT(file.at("gpus").items().size(), 40);
  for (const JsonView& gpu : file.at("gpus").items()) {
    EXPECT_TRUE(constants.at("gpus").has(gpu.at("name").text()));
    for (const char* figure : {"memory_total_mib", "memory_reserved_mib", "multiprocessors",
                               "tflops", "memory_gbps", "links"}) {
      EXPECT_TRUE(file.at("sources").has(gpu.at("source").at(figure).text())) << gpu.place();
    }
  }
}

TEST(Catalog, UsableMemoryIsWhatNvidiaSmiShows) {
  SKIP_WITHOUT_REFERENCE();
  for (const std::string card : {"h100", "h200", "l40s", "rtx4080super"}) {
    const Record row =
        reference_table("inputs/hardware/query_gpu_all_fields_" + card + ".txt").at(0);
    const GpuSpec* spec = find_gpu(row.at("name"));
    ASSERT_NE(spec, nullptr) << card;
    EXPECT_EQ(spec->memory.count, (parse_bytes(row.at("memory.total [MiB]"), "") -
                                   parse_bytes(row.at("memory.reserved [MiB]"), ""))
                                      .count);
  }
}

TEST(GpuList, FillsNodesInOrder) {
  const Cluster mixed = listed("3xa100-40g, rtx3090:20GiB,2 x v100-16g", 4);
  ASSERT_EQ(mixed.gpus.size(), 6);
  EXPECT_EQ(mixed.gpus[3].memory.count, gibibytes(20).count);
  EXPECT_EQ(mixed.gpus[4].node, 1);
  EXPECT_EQ(mixed.local_index(5), 1);
  EXPECT_EQ(listed("32xa100-40g,96xv100-16g").nodes.size(), 16);
  EXPECT_EQ(listed("4090,4090").gpus.size(), 2);
  EXPECT_EQ(listed("cpu:300MiB").gpus[0].memory.count, mebibytes(300).count);
}

TEST(Cluster, AssumesTheLinkThatAllCardsOfANodeHave) {
  const auto rate = [](const char* list) {
    return listed(list).nodes[0].link.bandwidth.bytes_per_second;
  };
  EXPECT_GT(rate("2xh100"), 200e9);
  EXPECT_LT(rate("h100,a100-80g"), 32e9);
  EXPECT_EQ(rate("rtx4080,rtx4090"), 15.75e9 / 2);  // Eight lanes, crossed twice.
}

TEST(Cluster, ARingRunsAtItsSlowestLink) {
  const Cluster cluster = resolve_cluster(read_cluster(JsonView::parse(R"({
    "nodes": [{"count": 2, "nics": 2, "gpus": [{"type": "h100"}, {"type": "h100"}],
               "link": {"bandwidth": "100GB/s", "latency": "1us"}}],
    "network": {"bandwidth": "80Gb/s", "latency": "20us"}})",
                                                                       "c")),
                                          false);
  EXPECT_EQ(cluster.ring(std::vector{0, 1}), (Link{{100e9}, 1us}));
  EXPECT_EQ(cluster.ring(std::vector{0, 1, 2}), (Link{{10e9}, 20us}));
  EXPECT_EQ(cluster.ring(std::vector{0, 1, 2, 3}), (Link{{20e9}, 20us}));
  EXPECT_EQ(all_reduce_time({{1e9}, 10us}, 4, {4'000'000}), 6 * (1ms + 10us));
}

TEST(Cluster, ReadsBackAsItWasWritten) {
  const Cluster before = listed("17xh100,rtx4090:20GiB");
  const std::string text = cluster_file_text(spec_of(before));
  const Cluster after = resolve_cluster(read_cluster(JsonView::parse(text, "c")), false);
  EXPECT_EQ(cluster_file_text(spec_of(after)), text);
  EXPECT_EQ(after.gpus.size(), 18);
  EXPECT_EQ(after.network, before.network);
  EXPECT_EQ(after.nodes[2].link, before.nodes[2].link);
}

}  // namespace
}  // namespace pipeplan::testing
