#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <string>

#include "core/csv.h"
#include "core/error.h"
#include "core/files.h"

namespace pipeplan::testing {

inline std::string reference_path(const std::string& inside = "") {
  const char* folder = std::getenv("PIPEPLAN_REFERENCE");
  return std::string(folder != nullptr ? folder : "../shared/reference") + "/" + inside;
}

#define SKIP_WITHOUT_REFERENCE()                                     \
  if (!std::filesystem::exists(pipeplan::testing::reference_path())) \
  GTEST_SKIP() << "set PIPEPLAN_REFERENCE to the reference data"

using Record = std::map<std::string, std::string>;

inline std::vector<Record> reference_table(const std::string& inside) {
  const std::vector<CsvRow> rows = parse_csv(read_text_file(reference_path(inside)), inside);
  std::vector<Record> records(rows.size() - 1);
  for (std::size_t row = 1; row < rows.size(); ++row) {
    for (std::size_t i = 0; i < rows[0].cells.size(); ++i) {
      records[row - 1][rows[0].cells[i]] = rows[row].cells.at(i);
    }
  }
  return records;
}

inline ::testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "no '" << part << "' in:\n" << text;
}

// Throws if `text` has no `old`.
inline std::string changed(std::string text, const std::string& old, const std::string& fresh) {
  return text.replace(text.find(old), old.size(), fresh);
}

// The message of the InputError that `action` throws.
template <typename Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(accepted)";
}

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "pipeplan-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("no temporary folder");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path(const std::string& name = "") const { return path_ + "/" + name; }

  std::string write(const std::string& name, const std::string& text) const {
    std::ofstream(path(name), std::ios::binary) << text;
    return path(name);
  }

  int file_count() const {
    return static_cast<int>(std::distance(std::filesystem::directory_iterator(path_), {}));
  }

 private:
  std::string path_;
};

// The same numbers from a seed on any standard library.
class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  int roll(int least, int most) { return least + static_cast<int>(engine_() % (most - least + 1)); }
  bool one_in(int chances) { return roll(1, chances) == 1; }

  template <typename Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[roll(0, static_cast<int>(values.size()) - 1)];
  }

 private:
  std::mt19937 engine_;
};

}  // namespace pipeplan::testing
