#include "schedule/deadlock.h"

#include "schedule/generators.h"
#include "schedule/lowering.h"
#include "schedule/rank_map.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

using enum Step;

std::string verdict(const Program& program, Posting posting = overlapped_posting) {
  return find_deadlock(program, posting).value_or("safe");
}

TEST(Deadlock, NoGeneratedScheduleHasOne) {
  for (const ScheduleKind kind : {ScheduleKind::gpipe, ScheduleKind::one_f_one_b}) {
    for (int stages = 1; stages <= 12; ++stages) {
      for (int microbatches = 1; microbatches <= 16; ++microbatches) {
        const Program program =
            lower(make_schedule(kind, stages, microbatches), Transfer::overlapped);
        EXPECT_EQ(verdict(program), "safe") << stages << " " << microbatches;
      }
    }
  }
}

TEST(Deadlock, TwoRanksThatBothSendTwiceFirst) {
  const Program program{{{{send_activation, 0, 0},
                          {send_activation, 0, 1},
                          {receive_gradient, 0, 0},
                          {receive_gradient, 0, 1}},
                         {{send_gradient, 1, 0},
                          {send_gradient, 1, 1},
                          {receive_activation, 1, 0},
                          {receive_activation, 1, 1}}}};
  EXPECT_EQ(verdict(program),
            "stage 0 waits for stage 1 in send_activation of micro-batch 1; "
            "stage 1 waits for stage 0 in send_gradient of micro-batch 1");
}

TEST(Deadlock, AComputationMayWaitForASend) {
  const Program program{{{{send_activation, 0, 0}, {forward, 0, 1}, {receive_gradient, 0, 0}},
                         {{send_gradient, 1, 0}, {backward, 1, 1}, {receive_activation, 1, 0}}}};

  EXPECT_TRUE(contains(verdict(program), "stage 0 waits for stage 1 in forward"));
}

TEST(Deadlock, ReceivesPostedAheadInBothDirections) {
  const Program program =
      lower(make_schedule(ScheduleKind::one_f_one_b, 2, 3), Transfer::overlapped);
  EXPECT_EQ(verdict(program, {true, true}),
            "stage 0 waits for stage 1 in backward of micro-batch 0; "
            "stage 1 waits for stage 0 in forward of micro-batch 1");
}

TEST(Deadlock, MessagesMatchByOrderAlone) {
  Program program = lower(make_schedule(ScheduleKind::gpipe, 2, 2), Transfer::overlapped);
  std::swap(program.by_rank[1][0], program.by_rank[1][2]);  // Its two receives.
  EXPECT_TRUE(contains(verdict(program), "[0, 1] are sent and [1, 0] received"));
}

TEST(Deadlock, AnOrderThatWaitsForItsOwnFuture) {
  Schedule schedule = make_schedule(ScheduleKind::gpipe, 2, 2);
  std::swap(schedule.by_rank[0][1], schedule.by_rank[0][2]);  // F0 B0 F1 B1 against F0 F1 B0 B1.
  EXPECT_EQ(verdict(lower(schedule, Transfer::overlapped)),
            "stage 0 waits for stage 1 in receive_gradient of micro-batch 0; "
            "stage 1 waits for stage 0 in forward of micro-batch 0");
}

TEST(RankMap, WiresEachReplicaAndGroupsEachStage) {
  const Plan plan{
      .groups = {{1, {{0, 2, {}, 1, {5, 4}}, {2, 3, {}, 1, {0, 1}}, {3, 6, {}, 1, {2, 3}}}}}};
  const RankMap map = map_ranks(plan, {{{10}, {11}}, {{20}, {21}}}, true);
  EXPECT_EQ(map.ranks[1].gpu, 4);
  EXPECT_EQ(map.ranks[5].first_layer, 3);
  EXPECT_EQ(map.wires.size(), 8);
  EXPECT_EQ(map.wires[2], (Wire{1, 3, {10}, Pass::forward}));
  EXPECT_EQ(map.wires[7], (Wire{5, 3, {21}, Pass::backward}));
  EXPECT_EQ(map.tied_pairs, (std::vector<std::vector<int>>{{0, 4}, {1, 5}}));
  EXPECT_EQ(map.replica_groups, (std::vector<std::vector<int>>{{0, 1}, {2, 3}, {4, 5}}));

  const RankMap alone = map_ranks({.groups = {{1, {{0, 6, {}, 1, {0}}}}}}, {}, true);
  EXPECT_TRUE(alone.wires.empty() && alone.tied_pairs.empty() && alone.replica_groups.empty());
}

}  // namespace
}  // namespace pipeplan::testing
