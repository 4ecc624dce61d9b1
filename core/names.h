#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/text.h"

namespace pipeplan {

// An enum gets names by declaring `const Names<E>& names_of(E)`. A value's first name is the one
// that is printed; any later ones are other spellings that are read.
template <typename Enum>
using Names = std::vector<std::pair<Enum, std::string>>;

template <typename Enum>
const std::string& name_of(Enum value) {
  const Names<Enum>& names = names_of(value);
  return std::ranges::find(names, value, &Names<Enum>::value_type::first)->second;
}

template <typename Enum>
std::vector<std::string> name_list(const std::vector<Enum>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Enum value : values) names.push_back(name_of(value));
  return names;
}

template <typename Enum>
Enum parse_name(std::string_view text, const std::string& place) {
  const std::string typed = lowercase(trim(text));
  std::vector<std::string> choices;
  for (const auto& [value, name] : names_of(Enum{})) {
    if (name == typed) return value;
    if (name == name_of(value)) choices.push_back(name);
  }
  throw InputError(place, quote(text) + " is not supported", suggest(text, choices));
}

}  // namespace pipeplan
