#include <csignal>
#include <iostream>

#include "cli/parser.h"

int main(int argc, char** argv) {
  // A file-size limit should fail the write, which then cleans up after itself.
  std::signal(SIGXFSZ, SIG_IGN);
  return pipeplan::run_command_line({argv + 1, argv + argc}, std::cout, std::cerr);
}
