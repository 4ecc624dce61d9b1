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

struct Flag {
  std::string group;
  std::string name;
  std::string value_name;
  std::string help;
  std::function<void(const FlagValue&, Request&)> apply;
};

// The flags of `plan` and `simulate` that take one value.
const std::vector<Flag>& request_flags();

}  // namespace pipeplan
