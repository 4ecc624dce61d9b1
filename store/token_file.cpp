#include "store/token_file.h"

#include <fmt/core.h>

#include <charconv>
#include <cstring>
#include <optional>

#include "core/limits.h"
#include "core/text.h"

namespace pipeplan {
namespace {

constexpr const char* how_to_write =
    "save the token ids with numpy.save, or bare with array.astype('uint16').tofile";

// The product of the extents in `'shape': (2, 3)`.
std::optional<std::int64_t> npy_elements(std::string_view header) {
  constexpr std::string_view key = "'shape': (";
  const std::size_t begin = header.find(key);
  const std::size_t end = header.find(')', begin);
  if (end == std::string_view::npos) return std::nullopt;
  std::int64_t elements = 1;
  for (const std::string& word : split(header.substr(0, end).substr(begin + key.size()), ",")) {
    if (word.empty()) continue;
    std::int64_t extent = -1;
    std::from_chars(word.data(), word.data() + word.size(), extent);
    if (extent < 0 || (extent > 0 && elements > limits::bytes / extent)) return std::nullopt;
    elements *= extent;
  }
  return elements;
}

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
  if (bytes_.size() >= start) std::memcpy(&length, bytes_.data() + 8, start - 8);
  // Only an array of records needs a longer header.
  if (bytes_.size() < start + length || length > 0xffff) {
    throw InputError(path_, "the file is cut short, or its header is damaged", how_to_write);
  }
  const std::string_view header = bytes_.substr(start, length);
  bytes_.remove_prefix(start + length);
  width_ = 0;
  for (const char* type : {"|u1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8"}) {
    if (header.find(fmt::format("'descr': '{}'", type)) != std::string_view::npos) {
      width_ = type[2] - '0';
      is_signed_ = type[1] == 'i';
    }
  }
  if (width_ == 0 || header.find("'fortran_order': True") != std::string_view::npos) {
    throw InputError(path_, "the array is not of integers in row order", how_to_write);
  }
  const std::optional<std::int64_t> tokens = npy_elements(header);
  if (!tokens) throw InputError(path_, "its header has no valid shape", how_to_write);
  if (size() < *tokens) {
    throw InputError(path_,
                     fmt::format("the file is cut short, after {} of {} tokens", size(), *tokens),
                     "copy or write it again");
  }
  if (size() > *tokens) {
    throw InputError(path_, fmt::format("it holds more than its array of {} tokens", *tokens),
                     "join the arrays, and save them with one call of numpy.save");
  }
}

void TokenFile::read(std::int64_t first, std::span<std::int64_t> tokens) const {
  for (std::int64_t& token : tokens) {
    token = 0;
    std::memcpy(&token, bytes_.data() + first * width_, width_);
    if (const int spare = 64 - 8 * width_; is_signed_) token = token << spare >> spare;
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
