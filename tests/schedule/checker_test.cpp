#include "schedule/checker.h"

#include "schedule/looped.h"
#include "schedule/order_file.h"
#include "schedule/v_shaped.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

void expect_sound(const Schedule& schedule, int stages, int microbatches) {
  EXPECT_EQ(find_fault(schedule), std::nullopt) << order_csv(schedule);
  std::int64_t forwards = 0;
  for (const std::vector<Action>& order : schedule.by_rank) {
    forwards += std::ranges::count(order, Pass::forward, &Action::pass);
  }
  EXPECT_EQ(forwards, stages * microbatches);
}

TEST(Checker, PassesEveryGeneratedOrder) {
  for (int ranks = 1; ranks <= 7; ++ranks) {
    for (int count = 1; count <= 22; ++count) {
      expect_sound(zero_bubble_h1(ranks, count), ranks, count);
      expect_sound(zero_bubble_h2(ranks, count), ranks, count);
      expect_sound(zero_bubble_v(ranks, count), 2 * ranks, count);
      if (count >= 2 * ranks) expect_sound(dual_pipe_v(ranks, count), 2 * ranks, count);
      for (int chunks = 1; chunks <= 4; ++chunks) {
        expect_sound(looped_breadth_first(ranks, chunks, count), chunks * ranks, count);
        if (!can_interleave(ranks, count)) continue;
        expect_sound(interleaved_1f1b(ranks, chunks, count), chunks * ranks, count);
        expect_sound(interleaved_zero_bubble(ranks, chunks, count), chunks * ranks, count);
      }
    }
  }
}

TEST(Checker, SaysWhatIsWrongWithAFile) {
  const std::map<std::string, std::string> complaints{
      {"", "has no action"},
      {"0F0,0B0\n1F0,1X0", "o.csv, line 2, cell 2: '1X0' is not an action"},
      {"0F,0B0", "is not an action"},
      {"0F0,0F0,0B0", "0F0 comes twice"},
      {"0F0\n0B0", "stage 0 is on ranks 0 and 1"},
      {"0F0,0I0", "0W0 is missing"},
      {"0F0,0B0\n2F0,2B0", "1F0 is missing"},
      {"0F0,0B0,0W0", "0B0 is there both whole and in parts"},
      {"1000F60000", "over the limit"},
      {"0F0,0W0,0I0", "rank 0 waits at 0W0 for 0I0 on rank 0"},
      {"0F0,0B0,0F1,0B1\n1F0,1F1,1I0,1B1,1W0",
       "rank 0 waits at 0B0 for 1I0 on rank 1; rank 1 waits at 1F1 for 0F1 on rank 0"}};
  for (const auto& entry : complaints) {
    EXPECT_TRUE(contains(refusal([&] { parse_order(entry.first, "o.csv"); }), entry.second));
  }
}

TEST(OrderFile, SkipsIdleSlotsAndCommunicationAndOpensPairs) {
  EXPECT_EQ(
      order_csv(parse_order("0UNSHARD,, 0F0,0SEND_F0,\"(0F1;0B0)OVERLAP_F_B\",0B1\r\n\r\n", "o")),
      "0F0,0F1,0B0,0B1\n");
}

}  // namespace
}  // namespace pipeplan::testing
