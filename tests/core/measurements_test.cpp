#include "core/measurements.h"

#include "core/cluster_file.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

using namespace std::chrono_literals;

TEST(Timing, IsTheMedianAndTheInterquartileRange) {
  const Timing timing = summarise(std::vector<Duration>{900ms, 10ms, 40ms, 20ms, 30ms});
  EXPECT_EQ(timing.median, 30ms);
  EXPECT_DOUBLE_EQ(timing.spread, 20.0 / 30);
  EXPECT_FALSE(timing.settled);
}

TEST(Timing, SettlesWhenThereAreEnoughSamplesForTheirNoise) {
  EXPECT_FALSE(summarise(std::vector<Duration>(4, 1s)).settled);
  EXPECT_TRUE(summarise(std::vector<Duration>(5, 1s)).settled);
  // A range of 10% needs (1.25 / 1.35 * 10)^2 = 86 of them.
  std::vector<Duration> samples;
  for (int pairs = 1; pairs <= 43; ++pairs) {
    samples.insert(samples.end(), {95ms, 105ms});
    EXPECT_EQ(summarise(samples).settled, pairs == 43) << pairs;
  }
}

ClusterSpec with_link(const std::string& link) {
  return read_cluster(JsonView::parse(
      R"({"nodes": [{"gpus": [{"type": "h100"}, {"type": "h100"}], "link": )" + link + "}]}", "c"));
}

TEST(MeasuredLink, InterpolatesSendsAndRescalesAllReduces) {
  const ClusterSpec spec = with_link(R"({
    "send": [{"size": 100, "time": 2}, {"size": 300, "time": 3}],
    "all_reduce": [{"size": 400, "time": 6}, {"size": 800, "time": 18}], "all_reduce_ranks": 4})");
  const ClusterSpec again = read_cluster(JsonView::parse(cluster_file_text(spec), "c"));
  const Link link = resolve_cluster(again, false).ring(std::vector{0, 1});
  EXPECT_EQ(link.transfer_time({1}), 2s);
  EXPECT_EQ(link.transfer_time({200}), 2500ms);
  EXPECT_EQ(link.transfer_time({900}), 9s);
  EXPECT_EQ(all_reduce_time(link, 4, {800}), 18s);
  EXPECT_EQ(all_reduce_time(link, 2, {400}), 6s);  // Two hops of 200 bytes, where there were six.
  EXPECT_TRUE(contains(
      refusal([] { with_link(R"({"send": [{"size": 9, "time": 1}, {"size": 9, "time": 2}]})"); }),
      "link.send[1]: sizes must rise"));
}

}  // namespace
}  // namespace pipeplan::testing
