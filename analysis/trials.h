#pragma once

#include <functional>
#include <optional>

#include "analysis/request.h"
#include "planner/problem.h"

namespace pipeplan {

struct Change {
  Request request;
  std::string description;
};

// Plans changed forms of one request, and says how to ask for each.
class Trials {
 public:
  // `simulated` is the plan of a request that searched nothing.
  Trials(Request asked, const Resolved& resolved, const std::optional<Plan>& simulated);

  // The request with its batch and pins written out, so that a change cannot move them by accident.
  const Request& start() const { return start_; }

  // Absent if nothing fits, or if the target or the model does not allow the change.
  std::optional<Option> attempt(const Change& change) const;

  // The change of least size from 1 to `most` that fits, given that larger ones fit too.
  std::optional<Option> smallest(int most, const std::function<Change(int)>& change_of_size) const;

 private:
  using Planner = std::optional<Outcome> (*)(const Problem&, const Pins&);

  std::optional<Option> plan_with(Planner planner, const Change& change) const;
  std::optional<Option> in_full(const Change& change, std::optional<Option> quick) const;
  FlagEdit edit_for(Request changed, const Problem& problem, const Plan& plan) const;

  Request asked_;
  Request start_;
  bool was_simulated_;
};

}  // namespace pipeplan
