#include <fmt/core.h>

#include "schedule/generators.h"
#include "schedule/lowering.h"
#include "tests/support.h"

namespace pipeplan::testing {
namespace {

using Cells = std::vector<std::vector<std::string>>;

// In PyTorch's notation, without the end of the step.
Cells cells_of(const Program& program, bool with_transfers) {
  std::map<Step, std::string> codes{{Step::forward, "F"}, {Step::backward, "B"}};
  if (with_transfers) {
    codes.insert({{Step::send_activation, "SEND_F"},
                  {Step::receive_activation, "RECV_F"},
                  {Step::send_gradient, "SEND_B"},
                  {Step::receive_gradient, "RECV_B"}});
  }
  Cells cells;
  for (const std::vector<Instruction>& rank : program.by_rank) {
    std::vector<std::string>& row = cells.emplace_back();
    for (const Instruction& step : rank) {
      if (codes.contains(step.step)) {
        row.push_back(fmt::format("{}{}{}", step.stage, codes[step.step], step.microbatch));
      }
    }
  }
  return cells;
}

TEST(Orders, EqualPyTorchsAndDeepSpeeds) {
  SKIP_WITHOUT_REFERENCE();
  const std::map<std::string, ScheduleKind> kinds{{"GPipe", ScheduleKind::gpipe},
                                                  {"1F1B", ScheduleKind::one_f_one_b},
                                                  {"TrainSchedule", ScheduleKind::one_f_one_b}};
  int compared = 0;
  for (const Record& row : reference_table("planning/schedules/orders.csv")) {
    if (!kinds.contains(row.at("schedule")) || row.at("kind") == "display" ||
        row.at("source") == "megatron") {
      continue;
    }
    const ScheduleKind kind = kinds.at(row.at("schedule"));
    const int stages = std::stoi(row.at("ranks"));
    const int microbatches = std::stoi(row.at("microbatches"));
    Cells expected;
    const std::string path = reference_path("planning/schedules/orders/" + row.at("file"));
    for (const CsvRow& line : parse_csv(read_text_file(path), path)) expected.push_back(line.cells);
    const Program program = lower(make_schedule(kind, stages, microbatches), Transfer::blocking);
    EXPECT_EQ(cells_of(program, row.at("kind") == "comms"), expected) << row.at("file");

    std::vector<int> held(stages);
    for (int stage = 0; stage < stages; ++stage) {
      held[stage] = in_flight(kind, stages, microbatches, stage);
    }
    EXPECT_EQ(join(held, " "), row.at("peak_in_flight")) << row.at("file");
    ++compared;
  }
  EXPECT_EQ(compared, 16);
}

TEST(Lowering, SendsAtOnceUnlessTransfersBlock) {
  const Schedule schedule = make_schedule(ScheduleKind::one_f_one_b, 2, 2);
  EXPECT_EQ(join(cells_of(lower(schedule, Transfer::overlapped), true)[0], " "),
            "0F0 0SEND_F0 0F1 0SEND_F1 0RECV_B0 0B0 0RECV_B1 0B1");
  EXPECT_EQ(join(cells_of(lower(schedule, Transfer::blocking), true)[0], " "),
            "0F0 0SEND_F0 0F1 0RECV_B0 0SEND_F1 0B0 0RECV_B1 0B1");
}

TEST(Lowering, OneStageSendsNothing) {
  const Program program = lower(make_schedule(ScheduleKind::one_f_one_b, 1, 2), Transfer::blocking);
  EXPECT_EQ(join(cells_of(program, true)[0], " "), "0F0 0B0 0F1 0B1");
}

}  // namespace
}  // namespace pipeplan::testing
