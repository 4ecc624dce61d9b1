#include "core/staged_file.h"

#include <sys/stat.h>

#include <cstdio>
#include <filesystem>

#include "core/files.h"

namespace pipeplan {

StagedFile::StagedFile(const std::string& path, const std::string& temporary_name) : path_(path) {
  struct stat existing {};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    file_ = Descriptor(path, O_WRONLY);
    if (!file_.is_open()) refuse_write(path, errno);
    return;
  }
  check_writable(path);
  std::error_code unresolved;
  target_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path), unresolved);
  if (unresolved) refuse_write(path, unresolved.value());
  partial_ = std::filesystem::path(target_).replace_filename(temporary_name);
  file_ = Descriptor(partial_, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (!file_.is_open()) refuse_write(path, errno);
  if (exists) ::fchmod(file_.number(), existing.st_mode & 0777);
}

StagedFile::~StagedFile() {
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void StagedFile::write(std::string_view bytes) const {
  if (!file_.write(bytes)) refuse_write(path_, errno);
}

void StagedFile::commit() {
  if (partial_.empty()) return;
  // A network file system may report a full disk only now.
  if (::fsync(file_.number()) != 0 && errno != EINVAL) refuse_write(path_, errno);
  if (::rename(partial_.c_str(), target_.c_str()) != 0) refuse_write(path_, errno);
  partial_.clear();
  sync_folder(std::filesystem::path(target_).parent_path());
}

void sync_folder(const std::string& folder) {
  const Descriptor opened(folder, O_RDONLY);
  if (opened.is_open()) ::fsync(opened.number());
}

}  // namespace pipeplan
