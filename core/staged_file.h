#pragma once

#include <string>
#include <string_view>

#include "core/descriptor.h"

namespace pipeplan {

// A file that is written in pieces under a temporary name beside it, and replaces `path` only once
// it is whole. A pipe or a device cannot be replaced, and is written to directly.
class StagedFile {
 public:
  StagedFile(const std::string& path, const std::string& temporary_name);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void write(std::string_view bytes) const;
  void commit();

 private:
  std::string path_;
  std::string target_;   // With links followed.
  std::string partial_;  // Empty for a pipe or a device, and once committed.
  Descriptor file_;
};

// So that the names in it outlast a power cut.
void sync_folder(const std::string& folder);

}  // namespace pipeplan
