#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/request.h"

namespace pipeplan {

// A flag's value as typed. A complaint about it names the flag.
struct FlagValue {
  std::string text;
  std::string flag;
};

template <typename Settings>
struct FlagOf {
  std::string group;
  std::string name;
  std::string value_name;  // Empty for a switch.
  std::string help;
  std::function<void(const FlagValue&, Settings&)> apply;
};
using Flag = FlagOf<Request>;

// The flags of `plan` and `simulate` that take one value.
const std::vector<Flag>& request_flags();

// Those of them that say what `profile` measures, and where.
std::vector<Flag> profile_subject_flags();

}  // namespace pipeplan
