#pragma once

#include <string_view>

namespace pipeplan {

// The text of a file of data/, as it was when the program was built.
std::string_view embedded_file(std::string_view name);

}  // namespace pipeplan
