#include "tests/cli/run.h"

#include <sstream>

#include "cli/parser.h"
#include "core/text.h"

namespace pipeplan::testing {

Result run(const std::string& command) {
  std::vector<std::string> words = split(command, " ");
  std::erase(words, "");
  std::ostringstream out;
  std::ostringstream err;
  const int status = run_command_line(words, out, err);
  return {status, out.str(), err.str()};
}

JsonView answer(const std::string& command) {
  const Result result = run(command + " --json");
  JsonView plan = JsonView::parse(result.out, command + ": " + result.err);
  EXPECT_EQ(result.status, plan.at("fits").flag() ? 0 : 1) << command;
  for (const JsonView& device : plan.at("devices").items()) {
    double sum = 0;
    for (const std::string& kind : device.at("memory").keys()) {
      sum += device.at("memory").at(kind).bytes().real();
    }
    EXPECT_EQ(sum, device.at("peak_bytes").number()) << command;
  }
  return plan;
}

double gibibytes_at(const JsonView& plan, int device, const std::string& key) {
  return plan.at("devices").items().at(device).at(key).number() / gibibytes(1).real();
}

}  // namespace pipeplan::testing
