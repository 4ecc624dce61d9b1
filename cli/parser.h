#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace pipeplan {

// Runs a command line, given without the program's name. Returns the exit status.
int run_command_line(std::vector<std::string> arguments, std::ostream& out, std::ostream& err);

}  // namespace pipeplan
