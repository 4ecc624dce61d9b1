#pragma once

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "cli/flags.h"

namespace pipeplan {

struct Arguments {
  std::map<std::string, std::string> values;  // By flag.
  std::vector<std::string> profiles;
  std::vector<std::string> captures;
  std::string plan;
  std::string output;
  bool json = false;
  bool layers = false;
};

// `plan` if it `searches`, otherwise `simulate`. Returns the exit status.
int run_question(const Arguments& arguments, bool searches, std::ostream& out, std::ostream& err);

int run_probe(const Arguments& arguments, std::ostream& out, std::ostream& err);

}  // namespace pipeplan
