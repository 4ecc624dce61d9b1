#include "store/token_file.h"

#include <fmt/core.h>

#include <cstring>

namespace pipeplan {
namespace {

constexpr const char* how_to_write =
    "save the token ids with numpy.save, or bare with array.astype('uint16').tofile";

}  // namespace

TokenFile::TokenFile(const std::string& path, std::int64_t vocabulary)
    : path_(printable(path)),
      vocabulary_(vocabulary),
      file_(path),
      bytes_(file_.bytes()),
      width_(vocabulary > 1 << 16 ? 4 : 2) {
  if (bytes_.starts_with("\x93NUMPY")) {
    read_npy_header();
  } else if (!path.ends_with(".bin")) {
    throw InputError(path_, "this is neither a .npy nor a .bin file of tokens",
                     std::string("tokenise the text, and ") + how_to_write);
  }
  if (bytes_.size() % width_ != 0) {
    throw InputError(path_, fmt::format("its size is not a multiple of {} bytes", width_),
                     how_to_write);
  }
  // The start is checked now, so that most wrong files are refused before any training.
  std::vector<std::int64_t> start(std::min<std::int64_t>(size(), 1 << 22));
  read(0, start);
  bool looks_wider = bytes_.size() == file_.bytes().size() && start.size() >= 64;
  for (std::size_t i = 1; i < start.size() && looks_wider; i += 2) looks_wider = start[i] == 0;
  if (looks_wider) {
    throw InputError(path_, fmt::format("read as {}-bit ids, every second one is 0", 8 * width_),
                     "save it as .npy, which records the type");
  }
}

void TokenFile::read_npy_header() {
  const std::size_t start = bytes_.size() > 6 && bytes_[6] == 1 ? 10 : 12;
  std::uint32_t length = 0;
  if (bytes_.size() > start) std::memcpy(&length, bytes_.data() + 8, start - 8);
  if (bytes_.size() <= start + length) {
    throw InputError(path_, "the file is cut short", how_to_write);
  }
  const std::string_view header = bytes_.substr(start, length);
  bytes_.remove_prefix(start + length);
  width_ = 0;
  for (const char* type : {"|u1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8"}) {
    if (header.find(fmt::format("'descr': '{}'", type)) != std::string_view::npos) {
      width_ = type[2] - '0';
    }
  }
  if (width_ == 0 || header.find("'fortran_order': True") != std::string_view::npos) {
    throw InputError(path_, "the array is not of integers in row order", how_to_write);
  }
}

void TokenFile::read(std::int64_t first, std::span<std::int64_t> tokens) const {
  for (std::int64_t& token : tokens) {
    token = 0;
    std::memcpy(&token, bytes_.data() + first * width_, width_);
    if (token < 0 || token >= vocabulary_) {
      throw InputError(
          fmt::format("{}, token {}", path_, first),
          fmt::format("{} is outside the model's vocabulary of {}", token, vocabulary_),
          "tokenise with this model's tokeniser, and save as .npy, which records the type");
    }
    ++first;
  }
}

}  // namespace pipeplan
