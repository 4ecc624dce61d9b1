#include "core/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <optional>
#include <random>

#include "core/descriptor.h"
#include "core/error.h"
#include "core/limits.h"
#include "core/quantity.h"
#include "core/staged_file.h"
#include "core/text.h"

namespace pipeplan {
namespace {

// Ctrl-C waits until the temporary file has been renamed or removed.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXFSZ}) sigaddset(&deferred, signal);
    pthread_sigmask(SIG_BLOCK, &deferred, &previous_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

void refuse_read(const std::string& path) {
  throw InputError(printable(path), fmt::format("cannot be read: {}", std::strerror(errno)),
                   "check the path and its permissions");
}

void refuse_write(const std::string& path, int error) {
  throw InputError(printable(path), fmt::format("cannot be written: {}", std::strerror(error)),
                   "name a file in a folder that exists, is writable and has room");
}

std::string read_text_file(const std::string& path) { return read_text_and_encoding(path).text; }

DecodedText read_text_and_encoding(const std::string& path) {
  const Descriptor file(path, O_RDONLY);
  if (!file.is_open()) refuse_read(path);
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (const ssize_t size = ::read(file.number(), chunk.data(), chunk.size())) {
    if (size < 0) refuse_read(path);
    text.append(chunk.data(), size);
    if (std::ssize(text) > limits::file_bytes) {
      throw InputError(printable(path), "the file is over the limit of 64 MiB",
                       "check that this is the right file");
    }
  }
  if (std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')) > limits::lines) {
    throw InputError(printable(path), "the file has over " + format_count(limits::lines) + " lines",
                     "check that this is the right file");
  }
  return decode_text(std::move(text), path);
}

void check_writable(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) refuse_write(path, EISDIR);
  const std::string subject = std::filesystem::exists(path, ignored)
                                  ? path
                                  : std::filesystem::absolute(path, ignored).parent_path().string();
  if (::access(subject.c_str(), W_OK) != 0) refuse_write(path, errno);
}

void write_file_atomically(const std::string& path, std::string_view text) {
  // A pipe may wait for its reader, and Ctrl-C must be able to end that.
  std::optional<DeferredSignals> deferred;
  if (std::error_code absent; !std::filesystem::is_other(path, absent)) deferred.emplace();
  StagedFile file(path, fmt::format(".pipeplan-{:08x}.tmp", std::random_device{}()));
  file.write(text);
  file.commit();
}

std::string save_backup(const std::string& path) {
  const DeferredSignals deferred;
  for (int number = 0;; ++number) {
    std::string backup = path + ".bak" + (number > 0 ? std::to_string(number) : "");
    std::error_code error;
    if (std::filesystem::copy_file(path, backup, error)) {
      if (::fsync(Descriptor(backup, O_RDONLY).number()) == 0) return backup;
      error.assign(errno, std::generic_category());
    } else if (error == std::errc::file_exists || std::filesystem::is_directory(backup)) {
      continue;
    }
    ::unlink(backup.c_str());
    refuse_write(backup, error.value());
  }
}

}  // namespace pipeplan
